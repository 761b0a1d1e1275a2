"""The command that writes a model for use without this package."""

from pathlib import Path

import click

import coffea_pu as pu
from coffea_pu.cli import options


@click.command()
@click.argument("model")
@options.output("The TorchScript file, such as model.pt.")
@options.overwrite
def export(model: str, output: Path, overwrite: bool) -> None:
    """Write a model as TorchScript that loads with torch alone.

    MODEL is a bundled model's name, or a file from `train`.
    """
    click.echo(f"Wrote {pu.export(model, output, overwrite=overwrite)}")
