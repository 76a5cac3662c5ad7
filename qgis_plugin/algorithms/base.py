"""What the algorithms share: their place in the toolbox, and the way to the command line."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
)
from qgis.PyQt.QtGui import QIcon

from ..engine.child import Cancelled
from ..engine.command import run_geocap
from ..layers.results import Destination
from .options import Option, flag_of

ICON = str(Path(__file__).parent.parent / "icon.svg")

Values = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    command: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    help: ClassVar[str]
    options: ClassVar[tuple[Option, ...]] = ()
    extensions: ClassVar[tuple[str, ...]] = ()  # of its vector output
    when_cancelled: ClassVar[str] = "Cancelled. Run it again to go on from where it stopped."

    def name(self) -> str:
        return self.command

    def displayName(self) -> str:
        return self.title

    def shortDescription(self) -> str:
        return self.summary

    def shortHelpString(self) -> str:
        return self.help

    def tags(self) -> list[str]:
        return ["geocap", "caption", "land cover", "segmentation", "aerial", "imagery"]

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def createInstance(self) -> Algorithm:
        return type(self)()

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        try:
            return self.work(values, context, feedback)
        except Cancelled:
            failure = self.when_cancelled
        except QgsProcessingException as error:
            failure = str(error)
        except OSError as error:
            failure = f"{error.filename or 'A file'} cannot be used: {error.strerror}."
        # Or else QGIS buries the cause under a complaint that the output is missing.
        self.forget_outputs(context)
        raise QgsProcessingException(failure)

    def work(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        raise NotImplementedError

    def add_options(self) -> None:
        for option in self.options:
            self.addParameter(option.parameter())

    def option_arguments(self, values: Values, context: QgsProcessingContext) -> list[str]:
        return [word for each in self.options for word in each.arguments(self, values, context)]

    def destination(self, values: Values, context: QgsProcessingContext) -> tuple[str, Destination]:
        output = self.parameterAsOutputLayer(values, "OUTPUT", context)
        if not output:
            raise QgsProcessingException("Choose a file for the result.")
        return output, Destination(Path(output).absolute())

    def call(
        self,
        geocap: list[str],
        options: list[str],
        inputs: list[str],
        feedback: QgsProcessingFeedback,
        renamed: dict[str, str] | None = None,
    ) -> str:
        """Run the command. Its messages then name this dialog's fields, not its own options."""
        wording = {
            flag_of(each.name()): f"“{each.description().partition(' (')[0]}”"
            for each in self.parameterDefinitions()
        }
        arguments = [*geocap, self.command, *options, "--progress=json", "--", *inputs]
        return run_geocap(arguments, feedback, {**wording, **(renamed or {})})

    def forget_outputs(self, context: QgsProcessingContext) -> None:
        # In a model, the context also holds what earlier steps made.
        waiting = context.layersToLoadOnCompletion()
        ours = {name for name in waiting if Path(name).is_absolute() and not Path(name).exists()}
        context.setLayersToLoadOnCompletion({n: d for n, d in waiting.items() if n not in ours})
