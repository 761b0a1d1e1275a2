"""What users wait for beside the plain job: the first run, each option, training, ONNX, and a CPU without AVX-512."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import coffea_pu as pu
from workflows.benchmarks import exports
from workflows.benchmarks.calls import fresh, unit
from workflows.benchmarks.inputs import COLLISIONS, DELPHES, Inputs
from workflows.benchmarks.timing import COMMAND, best_of
from workflows.markdown import table

_EVENTS, _ROUNDS = 200, 3
_IMPORT = "import torch, numba, coffea.processor, coffea.nanoevents, hist"
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+f16c",
    "ATEN_CPU_CAPABILITY": "avx2",
}
_NETWORK = """
import sys, coffea_pu as pu
from workflows.benchmarks.calls import fresh
from workflows.benchmarks.timing import best_of
print(best_of({"": fresh(pu.GNN(device="cpu"), pu.read(sys.argv[1], 0, 500), 6)}, 6)[""])
"""
Row = tuple[str, float, str, str]
"""With the limit and the aim."""


def _wall(command: list[Any], **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _start_up(collisions: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        first, *again = (
            _wall([*COMMAND, "run", collisions, "-q", "-o", f"{folder}/{number}"], NUMBA_CACHE_DIR=f"{folder}/kernels")
            for number in range(1 + _ROUNDS)
        )
    imports = min(_wall([sys.executable, "-c", _IMPORT]) for _ in range(_ROUNDS))
    yield "Importing torch, numba, coffea and hist, s", imports, "", ""
    yield "`run` on the collisions, first after installing, in times that", first / imports, "6", "4"
    yield "The same, again", min(again) / imports, "2.5", "2"


def _in_units(events: pu.Events, calls: dict[str, Callable[[pu.Events], Any]]) -> dict[str, float]:
    for call in calls.values():
        call(events[:2])  # compiles
    seconds = best_of({"unit": unit(events)} | {name: fresh(call, events, _ROUNDS) for name, call in calls.items()})
    return {name: seconds[name] / seconds["unit"] for name in calls}


def _options(delphes: Path) -> Iterator[Row]:
    events = pu.read(delphes, 0, _EVENTS)
    methods: dict[str, Any] = {"the network's": pu.GNN(device="cpu"), "CHS's": pu.CHS()}
    for name, method in methods.items():
        weights = method(events)

        def jets(some: pu.Events, weights: Any = weights, **options: Any) -> Any:
            return pu.jets(some, weights[: len(some)], **options)

        found = _in_units(events, {"area": partial(jets, area=True), "substructure": partial(jets, substructure=True)})
        for option, units in found.items():
            yield f"`pu.jets({option}=True)` of {name} weights, with no `min_pt`, units", units, "1", "0.5"
    with tempfile.TemporaryDirectory() as folder:
        pu.calibrate(delphes, path := Path(folder, "chs.json"), "chs", radius=0.4, progress=False)
        found = _in_units(events, {"": lambda some: pu.jets(some, pu.CHS(), 0.4, min_pt=15, calibration=path)})
    yield "Calibrated CHS jets, units", found[""], "2", "1"


def _training(delphes: Path) -> Iterator[Row]:
    """From the difference between two lengths, which leaves out reading and the validation."""
    events = pu.read(delphes)

    def train(epochs: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            options: dict[str, Any] = {"start_from": "default", "supervised": True, "device": "cpu", "progress": False}
            pu.train(events, Path(folder, "model.safetensors"), epochs=epochs, **options)

    train(1)
    seconds = best_of({"unit": unit(events), "short": partial(train, 1), "long": partial(train, 4)}, 1)
    units = (seconds["long"] - seconds["short"]) / 3 / seconds["unit"]
    yield "`train --supervised --start-from default`, both weights, units an event and epoch", units, "3", "1.5"


def _onnx(simulation: Path) -> Iterator[Row]:
    events, session = pu.read(simulation), exports.session_of("default")
    seconds = best_of({"unit": unit(events), "onnx": exports.one_event_a_call(session, events)}, 10)
    yield "ONNX Runtime on full simulation, one event a call, units", seconds["onnx"] / seconds["unit"], "1", "0.5"


def _avx2(collisions: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        own, narrow = (
            float(subprocess.check_output([sys.executable, "-c", _NETWORK, collisions], env=os.environ | environment))
            for environment in ({}, _AVX2 | {"NUMBA_CACHE_DIR": folder})
        )
    yield "The network compiled for AVX2, over this CPU's own", narrow / own, "2", "1.6"


def waits(inputs: Inputs) -> Iterator[str]:
    files, rows = inputs.others(), list[Row]()
    if inputs.data is not None:
        rows += [*_start_up(files[COLLISIONS]), *_avx2(files[COLLISIONS]), *_onnx(inputs.data / "miniaod_ul_mc_2.root")]
    if DELPHES in files:
        rows += [*_options(files[DELPHES]), *_training(files[DELPHES])]
    cells = ([name, f"{value:.2f}", *goals] for name, value, *goals in rows)
    yield table(["What users wait for", "Measured", "At most", "Aim"], cells)
