"""The `coffea-pu` command: argument parsing and printing. The work is imported only when a command runs."""

import atexit
import gc
import signal
import sys
from types import FrameType
from typing import Any

import click

from coffea_pu.cli import export, jobs, models
from coffea_pu.errors import UserError

_signals: list[int] = []
"""Those that have asked this process to stop."""


class _Commands(click.Group):
    """Says "Aborted!" after an interrupt, and only then."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if _signals:  # an extension module may turn the interrupt into any error, above all as it is imported
                raise KeyboardInterrupt from error
            if isinstance(error, EOFError):  # which click takes for Ctrl-D at a prompt
                raise RuntimeError("A file or a connection ended early") from error
            raise


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="coffea-pu")
def command() -> None:
    """Per-particle pileup mitigation with a gated graph network, next to PUPPI."""


for each in (
    jobs.demo,
    jobs.run,
    jobs.weights,
    jobs.calibrate,
    jobs.plot,
    jobs.tune_puppi,
    models.train,
    models.validate,
    export.export,
    models.simulate,
):
    command.add_command(each)


def _interrupt(number: int, frame: FrameType | None) -> None:
    _signals.append(number)
    raise KeyboardInterrupt


def _interrupt_again(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops an interrupt that lands in a `__del__` or in a callback from C, and the job would run on."""
    if unraisable.exc_type is KeyboardInterrupt:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(unraisable)


def _skip_last_collection() -> None:
    """Not where torch's optimisers have imported triton, which would report its frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    sys.unraisablehook = _interrupt_again
    # A polite kill or a closed terminal ends a job as Ctrl-C does: work is saved and batch jobs are cancelled.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    # The libraries make a million lasting objects. Searching them for garbage, on the way in and out, takes seconds.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    try:
        command(prog_name="coffea-pu")
    except UserError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
