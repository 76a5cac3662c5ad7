"""`geocap qgis-plugin`"""

import click

from geocap.cli.messages import reporting
from geocap.cli.options import overwrite_option, quiet_option


@click.command()
@click.option(
    "--out", "-o", default="geocap_qgis.zip", show_default=True, metavar="FILE", help="A .zip file."
)
@overwrite_option
@quiet_option
def command(out: str, overwrite: bool, quiet: bool) -> None:
    """Write the QGIS plugin, ready for "Install from ZIP".

    The ZIP holds this copy of geocap, so the machine that it is for needs only QGIS.

    \b
    Example:
      geocap qgis-plugin --out plugin.zip
    """
    from geocap.output.plugin_zip import write_plugin_zip

    write_plugin_zip(out, overwrite=overwrite)
    with reporting(quiet) as reporter:
        reporter.note(
            f"Wrote {out}. In QGIS, choose Plugins > Manage and Install Plugins > Install from "
            "ZIP, and then Raster > geocap > Set up geocap."
        )
