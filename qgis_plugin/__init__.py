"""geocap's Processing provider. It drives the `geocap` command, and never imports it.

Copyright (C) 2027 The geocap authors. This plugin is free software under the GNU General Public
License, version 2 or (at your option) any later version: see LICENSE.
"""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> object:
    from .plugin import Plugin

    return Plugin(iface)
