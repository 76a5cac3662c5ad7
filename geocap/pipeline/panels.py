"""The imagery and labels of each mosaic, scaled for --preview."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from geocap.imagery.grid import Box
from geocap.imagery.mosaic import Mosaic
from geocap.output.burn import burn
from geocap.output.preview import MAX_PANELS, Panel, panel_side_px
from geocap.pipeline.plan import Plan
from geocap.pipeline.progress import Reporter
from geocap.pipeline.workers import Workers

if TYPE_CHECKING:
    from geocap.model.model import Model

_MAX_ZOOM = 3


@dataclass(frozen=True)
class _Window:
    mosaic: Mosaic
    box: Box  # in working pixels
    shown: Box  # in the panel


def make_panels(
    plans: Sequence[Plan],
    package: Path,
    crs: str | None,
    nouns: Sequence[str],
    workers: Workers,
    reporter: Reporter,
) -> list[Panel]:
    if len(plans) > MAX_PANELS:
        reporter.warn(f"The preview shows the first {MAX_PANELS} of {len(plans):,} places.")
    plans = plans[:MAX_PANELS]
    panels = []
    for plan in plans:
        rgb = _imagery(plan, panel_side_px(len(plans)), workers, reporter)
        height, width = rgb.shape[:2]
        panels.append(
            Panel(rgb, burn(package, nouns, _placing(plan, width, height, crs), (height, width)))
        )
    return panels


def _imagery(plan: Plan, side_px: int, workers: Workers, reporter: Reporter) -> NDArray[np.uint8]:
    whole = plan.box
    zoom = min(side_px / max(whole.width, whole.height), _MAX_ZOOM)
    width, height = max(round(whole.width * zoom), 1), max(round(whole.height * zoom), 1)
    panel = Box(0, 0, width, height)
    scale = np.array([width / whole.width, height / whole.height] * 2)
    windows = []
    for block in plan.blocks():
        box = block.overlap(whole)
        shown = Box(*np.rint(np.subtract(box, whole[:2] * 2) * scale).astype(int).tolist())
        if shown.width and shown.height:
            windows.append(_Window(plan.mosaic, box, shown))
    rgb = np.zeros((height, width, 3), np.uint8)
    for number, picture in enumerate(workers.map(_read_scaled, windows)):
        rgb[windows[number].shown.within(panel)] = picture
        reporter.progress("Preview", number + 1, len(windows))
    return rgb


def _read_scaled(_model: "Model", window: _Window) -> NDArray[np.uint8]:
    box, shown = window.box, window.shown
    rgb = window.mosaic.read(box.left, box.top, box.width, box.height).rgb
    method = cv2.INTER_AREA if shown.width < box.width else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, (shown.width, shown.height), interpolation=method), np.uint8)


def _placing(plan: Plan, width: int, height: int, crs: str | None) -> Affine:
    """From the panel's pixels to the result's CRS; a close fit if the mosaic has another."""
    left, top, right, bottom = plan.box
    corners = shapely.points([(left, top), (right, top), (left, bottom)])
    origin, east, south = shapely.get_coordinates(plan.mosaic.frame.to_crs(corners, crs))
    (a, d), (b, e) = (east - origin) / width, (south - origin) / height
    return Affine(a, b, origin[0], d, e, origin[1])
