"""Progress and messages on standard error: for a person, or as JSON Lines for a program."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from geocap.pipeline.progress import Reporter

if TYPE_CHECKING:
    from rich.progress import TaskID

PARTLY_FAILED = 3  # the exit status when some tiles or files failed and are recorded as such
_FORMAT_KEY = "geocap.progress"
_LOG_INTERVAL_S = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def remember_format(ctx: click.Context, _option: click.Parameter, value: str) -> str:
    """Keep the value of --progress, so that an error is shown in the same form."""
    ctx.meta[_FORMAT_KEY] = value
    return value


def show_error(ctx: click.Context, text: str) -> None:
    if ctx.meta.get(_FORMAT_KEY) == "json":
        _emit(event="error", text=text)
    else:
        click.echo(_printable(f"Error: {text}"), err=True)


@contextmanager
def reporting(quiet: bool = False, progress: str = "bar") -> Iterator[Reporter]:
    """The reporter that --quiet and --progress ask for."""
    if progress == "json":
        yield _JsonLines()
    elif quiet:
        yield _WarningsOnly()
    else:
        terminal = _Terminal()
        try:
            yield terminal
        finally:
            terminal.close()


def _emit(**event: object) -> None:
    click.echo(json.dumps(event), err=True)


def _printable(text: str) -> str:
    """Messages quote file names, which must not be able to drive the terminal."""
    return _CONTROL_CHARACTERS.sub("?", text)


class _JsonLines(Reporter):
    def progress(self, stage: str, done: int, total: int | None) -> None:
        _emit(event="progress", stage=stage, done=done, total=total)

    def note(self, text: str) -> None:
        _emit(event="note", text=text)

    def warn(self, text: str) -> None:
        _emit(event="warning", text=text)


class _WarningsOnly(Reporter):
    def warn(self, text: str) -> None:
        click.echo(_printable(f"Warning: {text}"), err=True)


class _Terminal(Reporter):
    """A live bar on a terminal; in a log file or a pipe, a line now and then."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._stages: dict[str, TaskID] = {}
        self._logged_at = time.monotonic()

    def progress(self, stage: str, done: int, total: int | None) -> None:
        if stage not in self._stages:
            for finished in self._stages.values():
                self._bar.update(finished, visible=False)
            self._stages[stage] = self._bar.add_task(stage, total=total, completed=done)
        task = self._stages[stage]
        self._bar.update(task, completed=done, total=total, visible=True)
        if self._console.is_terminal:
            self._bar.start()
        elif time.monotonic() - self._logged_at >= _LOG_INTERVAL_S:
            self._logged_at = time.monotonic()
            line = f"{stage}: {done:,}" + (f" of {total:,}" if total else "")
            if left_s := self._bar.tasks[task].time_remaining:
                line += f", {timedelta(seconds=round(left_s))} left"
            self.note(line)

    def note(self, text: str) -> None:
        self._console.print(_printable(text), soft_wrap=True)

    def warn(self, text: str) -> None:
        self._console.print(_printable(f"Warning: {text}"), soft_wrap=True, style="yellow")

    def close(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()
