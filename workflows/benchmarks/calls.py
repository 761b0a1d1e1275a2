"""The Python calls, on one core, beside plain PyG and fastjet."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import fastjet
import torch
from coffea import processor
from coffea.nanoevents import BaseSchema

import coffea_pu as pu
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.methods.names import named_methods
from coffea_pu.nn import inference, script
from coffea_pu.nn.model_file import Model
from coffea_pu.physics.jets import Clustering
from coffea_pu.record.particles import Array
from workflows import deepmet
from workflows.benchmarks import plain_pyg
from workflows.benchmarks.inputs import COLLISIONS, DELPHES, Inputs
from workflows.benchmarks.timing import best_of
from workflows.markdown import table

_EVENTS, _PYG_EVENTS, _TORCH_EVENTS = 200, 5, 10
_RATIOS = {"PyG / GNN()": ("plain PyG", "GNN()"), "PyG / paper": ("plain PyG", 'GNN("paper")')}


def unit(events: pu.Events) -> Callable[[], Any]:
    """fastjet's anti-kt 0.7 on the raw events, whose four-vectors are ready."""
    live = events.particles[events.particles.pt > 0]
    raw = ak.to_packed(ak.zip({"px": live.px, "py": live.py, "pz": live.pz, "E": live.E}, with_name="Momentum4D"))
    return lambda: fastjet.ClusterSequence(raw, fastjet.JetDefinition(fastjet.antikt_algorithm, 0.7)).inclusive_jets()


def fresh(method: Any, events: pu.Events, rounds: int) -> Callable[[], Any]:
    """A call on a new copy of the events each time, so that nothing is remembered from the last."""
    copies = [events[:] for _ in range(rounds)]
    return lambda: method(copies.pop())


def _in_torch(events: pu.Events) -> Callable[[], Any]:
    """The default network in TorchScript, as it is exported and trained, in place of its numba kernel."""
    network, cpu = script.compiled(Model.load("default"), torch.device("cpu")), torch.device("cpu")

    def call() -> None:
        batch = network_inputs(events, network.columns)
        with script.running():
            for start in range(0, len(events), _TORCH_EVENTS):
                network.both_weights(inference.part(batch, start, min(start + _TORCH_EVENTS, len(events)), cpu))

    return call


def per_event(
    events: pu.Events, rival: deepmet.DeepMET | None, with_pyg: bool = True, rounds: int = 3
) -> dict[str, float]:
    """Milliseconds an event, of every method and of the peers."""
    methods = {"GNN()": pu.GNN(device="cpu"), 'GNN("paper")': pu.GNN("paper", "cpu")}
    methods |= named_methods(["puppi", "softkiller", "subtraction"])
    for method in methods.values():
        method(events[:2])  # compiles
    rivals: dict[str, Any] = {"fastjet": unit(events), "own anti-kt": lambda: Clustering(events.flat).jets(0.7)}
    rivals |= {name: fresh(method, events, rounds) for name, method in methods.items()}
    plain, singles = plain_pyg.PlainNetwork(), [events[number] for number in range(min(_PYG_EVENTS, len(events)))]
    plain.load_state_dict(Model.load("paper").network().state_dict())
    if with_pyg:
        core = [_live_columns(one) for one in singles]
        rivals["GNN() in torch"] = _in_torch(events)
        rivals["plain PyG"] = lambda: [plain_pyg.weigh_event(plain, *one) for one in core]
    if rival is not None and events.kind == "CMS":
        rivals["DeepMET"] = partial(rival.met, deepmet.Inputs.of(events))
    seconds = best_of(rivals, rounds)
    return {name: 1000 * value / len(singles if name == "plain PyG" else events) for name, value in seconds.items()}


def _live_columns(event: pu.Events) -> list[Array]:
    flat = event.flat
    return [values[flat.pt > 0] for values in (flat.pt, flat.eta, flat.phi, event.label)]


def methods(inputs: Inputs) -> Iterator[str]:
    torch.set_num_threads(1)
    cases = {f"Pileup {pileup}": pu.read(inputs.simulated(pileup, 500), 0, _EVENTS) for pileup in (20, 80, 140, 200)}
    cases["Pileup 80, 10 events"] = cases["Pileup 80"][:10]
    cases["Pileup 80, top pairs"] = pu.read(inputs.simulated(80, 500, "ttbar"), 0, _EVENTS)
    cases |= {name: pu.read(path, 0, _EVENTS) for name, path in inputs.others().items()}
    rival = None if inputs.data is None else deepmet.load_all(inputs.data)[deepmet.RESOLUTION]
    times = {name: per_event(events, rival) for name, events in cases.items()}
    for name, events in {"Pileup 800, 10 events": pu.read(inputs.simulated(800, 10))}.items():
        cases[name], times[name] = events, per_event(events, None, with_pyg=False)
    columns = list(dict.fromkeys(column for ms in times.values() for column in ms))
    rows = []
    for name, ms in times.items():
        cells = [f"{ms[column]:.3g}" if column in ms else "–" for column in columns]
        speedups = [f"{ms[slow] / ms[fast]:.0f}x" if slow in ms else "–" for slow, fast in _RATIOS.values()]
        rows.append([name, f"{cases[name].flat.counts.mean():,.0f}", *cells, *speedups])
    yield table(["ms an event", "Particles", *columns, *_RATIOS], rows)


def default_methods() -> dict[str, Any]:
    return {"gnn": pu.GNN(device="cpu"), "puppi": pu.Puppi()}


def under_the_runner(name: str, files: list[Path]) -> Callable[[], Any]:
    """The whole job: reading, the network and PUPPI, jets for both and for the truth, MET and the histograms.

    Only the first call preprocesses the files.
    """
    schema, options = (pu.MiniAODSchema, pu.MiniAODSchema.iteritems_options) if name == COLLISIONS else (BaseSchema, {})
    run = processor.Runner(processor.IterativeExecutor(status=False), schema=schema, metadata_cache={})
    job, fileset = pu.PileupProcessor(default_methods()), {"": list(map(str, files))}
    return partial(run, fileset, job, treename="Delphes" if name == DELPHES else "Events", iteritems_options=options)


def runner(inputs: Inputs) -> Iterator[str]:
    cases = {
        f"Pileup {pileup}, {count:,} events": inputs.simulated(pileup, count)
        for pileup, count in [(80, 10), (20, 500), (80, 500), (80, 10_000), (200, 500)]
    }
    rows = []
    if inputs.data is not None:
        cases["CMS PFNano, 10 events"] = inputs.others()["CMS PFNano"]
    for name, path in cases.items():
        call, events = under_the_runner(name, [path]), pu.read(path, 0, _EVENTS)
        count, seconds = call()["cutflow"][""]["all"], best_of({"job": call, "unit": unit(events)}, 2)
        per_event, one = seconds["job"] / count, seconds["unit"] / len(events)
        rows.append([name, f"{1000 * per_event:.2f}", f"{1000 * one:.2f}", f"{per_event / one:.2f}"])
    yield table(["Under the Runner", "ms an event", "One unit, ms", "Units"], rows)
