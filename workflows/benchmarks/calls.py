"""The Python calls, on one core, beside plain PyG and fastjet."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import awkward as ak
import fastjet
import torch
from coffea import processor
from coffea.nanoevents import BaseSchema

import coffea_pu as pu
from coffea_pu.methods.names import named_methods
from coffea_pu.nn.model_file import Model
from workflows.benchmarks import plain_pyg
from workflows.benchmarks.inputs import COLLISIONS, Inputs
from workflows.benchmarks.timing import best_of
from workflows.markdown import table

_PYG_EVENTS = 20


def unit(events: pu.Events) -> Callable[[], Any]:
    """fastjet's anti-kt 0.7 on the raw events, whose four-vectors are ready."""
    live = events.particles[events.particles.pt > 0]
    raw = ak.to_packed(ak.zip({"px": live.px, "py": live.py, "pz": live.pz, "E": live.E}, with_name="Momentum4D"))
    return lambda: fastjet.ClusterSequence(raw, fastjet.JetDefinition(fastjet.antikt_algorithm, 0.7)).inclusive_jets()


def _fresh(method: Any, events: pu.Events, rounds: int) -> Callable[[], Any]:
    """A call on a new copy of the events each time, so that nothing is remembered from the last."""
    copies = [events[:] for _ in range(rounds)]
    return lambda: method(copies.pop())


def per_event(events: pu.Events, with_pyg: bool = True, rounds: int = 3) -> dict[str, float]:
    """Milliseconds an event, of every method and of the peers."""
    methods = {"GNN()": pu.GNN(device="cpu"), 'GNN("paper")': pu.GNN("paper", "cpu")}
    methods |= named_methods(["puppi", "softkiller", "subtraction"])
    for method in methods.values():
        method(events[:2])  # compiles
    rivals = {"fastjet": unit(events)} | {name: _fresh(method, events, rounds) for name, method in methods.items()}
    plain, singles = plain_pyg.PlainNetwork(), [events[number] for number in range(min(_PYG_EVENTS, len(events)))]
    plain.load_state_dict(Model.load("paper").network().state_dict())
    if with_pyg:
        arrays = [
            [column[one.flat.pt > 0] for column in (one.flat.pt, one.flat.eta, one.flat.phi, one.label)]
            for one in singles
        ]
        rivals["plain PyG"] = lambda: [plain_pyg.weigh_event(plain, *event) for event in arrays]
    seconds = best_of(rivals, rounds)
    return {
        name: 1000 * value / (len(singles) if name == "plain PyG" else len(events)) for name, value in seconds.items()
    }


def methods(inputs: Inputs) -> Iterator[str]:
    torch.set_num_threads(1)
    cases = {f"Pileup {pileup}": pu.read(inputs.simulated(pileup, 500)) for pileup in (20, 80, 140, 200)}
    cases["Pileup 80, 10 events"] = cases["Pileup 80"][:10]
    cases["Pileup 80, top pairs"] = pu.read(inputs.simulated(80, 500, "ttbar"))
    cases |= {name: pu.read(path, 0, 500) for name, path in inputs.others().items()}
    times = {name: per_event(events) for name, events in cases.items()}
    for name, events in {"Pileup 800, 10 events": pu.read(inputs.simulated(800, 10))}.items():
        cases[name], times[name] = events, per_event(events, with_pyg=False)
    columns = list(times["Pileup 80"])
    rows = []
    for name, ms in times.items():
        cells = [f"{ms[column]:.3g}" if column in ms else "not run" for column in columns]
        speedups = [f"{ms['plain PyG'] / ms[gnn]:.1f}x" if "plain PyG" in ms else "–" for gnn in columns[1:3]]
        rows.append([name, f"{cases[name].flat.counts.mean():,.0f}", *cells, *speedups])
    yield table(["ms an event", "Particles", *columns, "PyG / GNN()", "PyG / paper"], rows)


def runner(inputs: Inputs) -> Iterator[str]:
    """The whole job: reading, the network and PUPPI, jets for both and for the truth, MET and the histograms."""
    job, rows = pu.PileupProcessor({"gnn": pu.GNN(device="cpu"), "puppi": pu.Puppi()}), []
    cases = {
        f"Pileup {pileup}, {count:,} events": inputs.simulated(pileup, count)
        for pileup, count in [(80, 10), (20, 500), (80, 10_000), (200, 500)]
    }
    for name, path in (cases | inputs.others()).items():
        tree = "Delphes" if name.startswith("Delphes") else "Events"
        schema, options = (
            (pu.MiniAODSchema, pu.MiniAODSchema.iteritems_options) if name == COLLISIONS else (BaseSchema, {})
        )
        run = processor.Runner(processor.IterativeExecutor(status=False), schema=schema, chunksize=500)
        call = partial(run, {"": [str(path)]}, job, treename=tree, iteritems_options=options)
        events = pu.read(path, 0, 500)
        count = call()["cutflow"][""]["all"] if "10,000" not in name else 10_000
        seconds = best_of({"job": call, "unit": unit(events)}, 2)
        per_event, one = seconds["job"] / count, seconds["unit"] / len(events)
        rows.append([name, f"{1000 * per_event:.2f}", f"{1000 * one:.2f}", f"{per_event / one:.2f}"])
    yield table(["Under the Runner", "ms an event", "One unit, ms", "Units"], rows)
