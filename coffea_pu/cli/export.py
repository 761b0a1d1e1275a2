"""The command that writes a model for use without this package."""

from pathlib import Path

import click

import coffea_pu as pu
from coffea_pu.cli import options


@click.command()
@click.argument("model")
@options.output("The file: model.onnx (ONNX), model.pt (TorchScript) or model.pt2 (torch.export).")
@click.option("--cmssw", is_flag=True, help="ONNX for CMSSW: one event a call, all float32, and a config.pbtxt.")
@options.imports
@options.overwrite
def export(model: str, output: Path, cmssw: bool, overwrite: bool) -> None:
    """Write a model as a file that runs without this package.

    MODEL is a bundled model's name, or a file from `train`.
    """
    from coffea_pu.nn.export import reference_path

    click.echo(f"Wrote {pu.export(model, output, cmssw=cmssw, overwrite=overwrite)}")
    click.echo(f"Reference inputs and weights: {reference_path(output)}")
