"""`geocap doctor`."""

import click

from geocap.cli.options import backbone_option, device_option, model_option
from geocap.cli.startup import heavy_imports
from geocap.errors import GeocapError


@click.command()
@model_option
@backbone_option
@device_option
def command(model: str | None, backbone: str | None, device: str) -> None:
    """Check the versions, the device and the model.

    Each problem comes with its remedy. The model is loaded and tried, which downloads its
    backbone if need be, so geocap works offline afterwards.

    \b
    Example:
      geocap doctor --device cuda
    """
    with heavy_imports():
        from geocap.pipeline.diagnosis import diagnose

    problems = []
    for finding in diagnose(model, backbone, device):
        click.echo(f"{finding.subject:<12}{'PROBLEM: ' * finding.is_problem}{finding.text}")
        if finding.is_problem:
            problems.append(finding.subject)
    if problems:
        raise GeocapError(f"The check failed for: {', '.join(problems)}. The remedies are above.")
    click.echo("No problems found.")
