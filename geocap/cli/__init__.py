"""The `geocap` command. Its modules import heavy libraries only once a command runs."""

from importlib import import_module
from typing import Any

import click

from geocap import __version__
from geocap.cli.messages import show_error
from geocap.errors import GeocapError, SettingsError

COMMANDS = ("run", "caption", "explain", "cover", "train", "evaluate", "qgis-plugin", "doctor")


class Commands(click.Group):
    """Loads each command from its module, and turns geocap's errors into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"geocap.cli.{cmd_name.replace('-', '_')}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GeocapError as error:
            show_error(ctx, str(error))
            ctx.exit(2 if isinstance(error, SettingsError) else 1)
        except KeyboardInterrupt as interruption:
            show_error(ctx, " ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]))
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="geocap")
def main() -> None:
    """Caption aerial imagery, and map the captions' nouns as polygons.

    \b
    Start with:
      geocap run scene.tif --out masks.gpkg

    Exit status: 0 all done; 1 failed; 2 wrong call; 3 finished, but some tiles or files failed
    and are recorded as such; 130 interrupted.
    """
