"""The commands, as users type them: wall time with start-up, and peak memory."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from workflows.benchmarks.inputs import Inputs
from workflows.benchmarks.timing import COMMAND, Usage, measure
from workflows.markdown import table

_HEADER = ["Seconds", "Driver, GB", "Largest worker, GB"]


def _command(*arguments: Any) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        return measure([*COMMAND, *arguments, "-q", "-o", Path(folder) / "output"])


def _table(title: str, usages: dict[str, Usage]) -> str:
    rows = (
        [name, f"{usage.seconds:.2f}", *(f"{gb:.2f}" if gb > 0.05 else "–" for gb in usage[1:])]
        for name, usage in usages.items()
    )
    return table([title, *_HEADER], rows)


def commands(inputs: Inputs) -> Iterator[str]:
    small, large = inputs.simulated(80, 10), inputs.simulated(80, 10_000)
    with tempfile.TemporaryDirectory() as folder:
        measure([*COMMAND, "run", small, "-q", "-o", folder])  # warms the compile cache
        quick = {
            "`--help`": lambda: measure([*COMMAND, "--help"]),
            "Python, importing coffea and torch": lambda: measure(
                [sys.executable, "-c", "import coffea.processor, coffea.nanoevents, torch"]
            ),
            "`run`, 10 events": lambda: _command("run", small),
            "`weights`, 10 events": lambda: _command("weights", small),
            "`plot`": lambda: measure([*COMMAND, "plot", folder]),
        }
        quick |= {f"`run`, {name}": partial(_command, "run", path) for name, path in inputs.others().items()}
        usages = {name: min(call() for _ in range(2)) for name, call in quick.items()}
    usages |= {
        "`demo`": _command("demo"),
        "`run`, 10,000 events": _command("run", large),
        "`weights`, 10,000 events": _command("weights", large),
        "`run`, 2,000 events at pileup 200, one worker": _command(
            "run", inputs.simulated(200, 2000), "--executor", "processes", "-j", 1
        ),
        "`simulate`, 10 events": _command("simulate", "-n", 10),
        "`train`, 10 events": _command("train", small),
    }
    yield _table("Command, pileup 80", usages)


def scaling(inputs: Inputs) -> Iterator[str]:
    files = inputs.copies(inputs.simulated(20, 10_000), 10)
    usages = {
        f"{10_000 * count:,} events, {workers} worker(s)": _command(
            "run", *files[:count], "--executor", "processes", "-j", workers
        )
        for count, workers in [(1, 2), (10, 2), (1, 1), (10, 1)]
    }
    yield _table("`run`, pileup 20", usages)
    two_few, two, one_few, one = (usage.seconds for usage in usages.values())
    rows = [
        ["From 10,000 to 100,000 events", f"{(one - one_few) / (two - two_few):.2f}"],
        ["Over all 100,000, with start-up and report", f"{one / two:.2f}"],
    ]
    yield table(["Two workers over one", "Events a second, ratio"], rows)


def training(inputs: Inputs) -> Iterator[str]:
    """The paper's model as `workflows/paper` trains it; then four times the events, to see the memory."""
    files, held_out = inputs.copies(inputs.simulated(80, 3000), 4), inputs.simulated(80, 1000)
    options = ["--architecture", "paper", "--validation", held_out, "--epochs"]
    usages = {
        "3,000 events, 5 epochs": _command("train", files[0], *options, 5),
        "12,000 events, 1 epoch": _command("train", *files, *options, 1),
    }
    yield _table("`train --architecture paper`", usages)


def simulation(inputs: Inputs) -> Iterator[str]:
    yield _table("`simulate`, pileup 80", {"10,000 events": _command("simulate", "-n", 10_000)})
