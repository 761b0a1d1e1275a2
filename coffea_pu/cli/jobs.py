"""The commands that process events."""

from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.cli import options
from coffea_pu.cli.account import print_account

_RADIUS = "[default: that of the calibration, or 0.7]"


def _methods(names: tuple[str, ...], model: tuple[str, ...], device: str) -> dict[str, Any]:
    from coffea_pu.methods.names import named_methods

    return named_methods(names, model, device)


def _print_results(results: Any, output: Path, all_scores: bool) -> None:
    click.echo(f"\n{results if all_scores else results.headline()}\n")
    if "met_response" not in results.output:
        click.echo(
            "These events have no truth, so no resolution is known. `coffea-pu validate` compares methods without."
        )
    print_account(results.summary)
    click.echo(f"Report: {output / 'report.html'}")


@click.command()
@options.output("The folder for the results.", default="demo")
@options.all_scores
@options.quiet
def demo(output: Path, all_scores: bool, progress: bool) -> None:
    """Run the whole job on bundled events."""
    _print_results(pu.demo(output, progress=progress), output, all_scores)


@click.command()
@options.files
@options.output("The folder for the results. A rerun does only what is missing.")
@options.method("gnn", "puppi", "chs")
@click.option("--radius", "radii", type=float, multiple=True, help=f"The anti-kt radius; repeat for several. {_RADIUS}")
@options.calibration
@options.substructure
@click.option("--per-particle", is_flag=True, help="Also fill the histograms of particles' weights, and give the AUC.")
@click.option("--max-chunks", type=click.IntRange(1), help="A quick trial: only the first chunks of each dataset.")
@options.all_scores
@options.models
@options.reading
def run(
    files: tuple[str, ...],
    output: Path,
    names: tuple[str, ...],
    model: tuple[str, ...],
    device: str,
    all_scores: bool,
    **rest: Any,
) -> None:
    """Jets and MET of each method, as histograms and a report.

    FILES are ROOT files, root:// or https:// addresses, quoted globs, .txt lists, or coffea fileset .json files.
    Without --method, the PUPPI weights that the experiment stored are shown too, where the input has them.
    """
    stored = click.get_current_context().get_parameter_source("names") is click.core.ParameterSource.DEFAULT
    _print_results(pu.run(files, output, _methods(names, model, device), stored=stored, **rest), output, all_scores)


@click.command()
@options.files
@options.output("The folder for the files, one for each input.")
@options.method("gnn", "puppi")
@click.option(
    "--align",
    multiple=True,
    metavar="NANOAOD_FILES",
    help="Write a friend for each of these, from whichever FILES hold its events. Repeat, or quote a glob.",
)
@click.option("--particles/--no-particles", default=True, help="Write each particle's weight too.")
@click.option("--format", type=click.Choice(["root", "parquet"]), default="root")
@click.option("--radius", type=float, help=f"The anti-kt radius. {_RADIUS}")
@options.calibration
@click.option("--area", is_flag=True, help="Also each jet's active area, and ρ.")
@options.substructure
@options.models
@options.reading
def weights(
    files: tuple[str, ...],
    output: Path,
    names: tuple[str, ...],
    model: tuple[str, ...],
    device: str,
    align: tuple[str, ...],
    **rest: Any,
) -> None:
    """Per-particle weights, jets and MET, entry for entry with the input or with its NanoAOD."""
    summary = pu.write_weights(files, output, _methods(names, model, device), align=align or None, **rest)
    print_account(summary)
    click.echo(f"Wrote {len(summary['files'])} file(s) to {output}; summary.json says which belongs to which input.")


@click.command()
@options.files
@options.output("The correctionlib file: .json or .json.gz.")
@options.method("gnn", help="The method whose jets are calibrated.")
@options.one_radius
@click.option(
    "--data", multiple=True, metavar="FILES", help="Counts as data whatever it holds; repeat, or quote a glob."
)
@options.overwrite
@options.models
@options.reading
def calibrate(
    files: tuple[str, ...],
    output: Path,
    names: tuple[str, ...],
    model: tuple[str, ...],
    device: str,
    **rest: Any,
) -> None:
    """Derive jet energy corrections, for correctionlib and --calibration.

    FILES are named as for `run`. Simulation gives the corrections of the jets and the MET, the resolution, the
    flavour source and puIdDisc. The Z(μμ)+jet and dijet events of data give the residual correction and the
    resolution's scale factor. With a fileset, the differences between its simulated datasets give an uncertainty.
    """
    from coffea_pu.scoring.calibration_tables import tables
    from coffea_pu.scoring.tables import text_table

    method, *others = _methods(names, model, device).values()
    if others:
        raise pu.UserError("A calibration is for one method and one model. Run the command once for each.")
    about = pu.calibrate(files, output, method, **rest)
    counts = (f"{sum(events.values())} events of {role}" for role, events in about["events"].items() if events)
    click.echo(f"Calibrated {about['method']} at R = {about['radius']:g} on {' and '.join(counts)}.")
    for table in tables(about):
        click.echo(f"\n{text_table(table)}")
    click.echo()
    print_account(about, f"The description in {output}")
    click.echo(f"Wrote {output}, with the tag {about['tag']} and the jet type {about['jet_type']}.")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--dataset", "datasets", multiple=True, help="Repeat for several. [default: each, or the sum of over 4]")
def plot(folder: Path, datasets: tuple[str, ...]) -> None:
    """Draw the figures and the report again from stored results."""
    click.echo(f"Report: {pu.plot(folder, datasets)}")


@click.command()
@options.files
@options.one_radius
@options.reading
def tune_puppi(files: tuple[str, ...], **rest: Any) -> None:
    """Find PUPPI's best cone and cuts for a sample with truth."""
    tuning = pu.tune_puppi(files, **rest)
    click.echo(f"{tuning}\n")
    print_account(tuning.account, "In Python, the scan's `account`")
