"""Options that several commands take."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from coffea_pu import user_modules

METHODS = ("gnn", "puppi", "puppiV15", "stored", "chs", "softkiller", "subtraction")


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def output(help: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(
        "-o", "--output", type=click.Path(path_type=Path), required="default" not in more, help=help, **more
    )


def method(*default: str, help: str = "Repeat for several.") -> Callable[[Any], Any]:
    choice = click.Choice(METHODS, case_sensitive=False)
    return click.option("--method", "names", type=choice, multiple=True, default=default, help=help)


def _expression(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    from coffea_pu.jobs.expression import Expression

    return Expression(text)


def _import(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> None:
    for name in names:
        user_modules.load(name)


def _unless_dry_run(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def dispatch(dry_run: bool, **settings: Any) -> None:
        if dry_run:
            from coffea_pu import executors
            from coffea_pu.executors.clusters import job_script

            click.echo(job_script(executors.choose(settings["executor"], None), executors.ONE_THREAD))
        else:
            command(**settings)

    return dispatch


files = click.argument("files", nargs=-1, required=True)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the output file if it exists.")
quiet = click.option(
    "-q", "--quiet", "progress", flag_value=False, default=True, show_default=False, help="Show no progress bar."
)
selection = click.option(
    "--selection", callback=_expression, help="A cut on NanoAOD branches, such as 'HLT_IsoMu24 & (PV_npvsGood > 10)'."
)
imports = click.option(
    "--import",
    multiple=True,
    metavar="MODULE_OR_FILE",
    callback=_import,
    expose_value=False,
    help="Your module or .py file that registers a network, here and on the workers. Repeat for several.",
)
all_scores = click.option("--all-scores", is_flag=True, help="Print every score, and not only the headline.")
one_radius = click.option("--radius", default=0.7, help="The anti-kt radius.")
substructure = click.option("--substructure", is_flag=True, help="Also the soft-drop mass and N-subjettiness.")
calibration = click.option(
    "--calibration", multiple=True, metavar="JEC.json", help="A file from `calibrate`; repeat for several methods."
)
executor = together(
    click.option(
        "--executor",
        help="in-process, processes, dask, slurm, htcondor, or a dask scheduler's tcp:// or tls:// address. "
        "[default: in-process; processes with several workers]",
    ),
    click.option("-j", "--workers", type=click.IntRange(1), help="Local workers, or batch jobs."),
)
models = together(
    click.option(
        "--model",
        multiple=True,
        help="A bundled model's name, or a file from `train`; repeat for several. [default: the best bundled one]",
    ),
    click.option("--device", default="auto", help="auto, cpu or cuda; each worker looks for its own."),
)
acceptance = together(
    click.option("--tracker-eta", type=click.FloatRange(0, min_open=True), help="Where the tracker ends in |η|."),
    click.option("--max-eta", type=click.FloatRange(0, min_open=True), help="Where the acceptance ends in |η|."),
)
reading = together(
    selection,
    click.option(
        "--golden-json", type=click.Path(path_type=Path), help="Of data, keep only these runs and luminosity blocks."
    ),
    acceptance,
    click.option("--skip-bad-files", is_flag=True, help="List unreadable input in the summary instead of stopping."),
    executor,
    imports,
    click.option(
        "--chunksize", type=click.IntRange(1), help="Events in a chunk. [default: about 3.6 million particles]"
    ),
    click.option("--dry-run", is_flag=True, help="Print the batch job's script, and submit nothing."),
    quiet,
    _unless_dry_run,
)
"""What every command that reads events takes."""
