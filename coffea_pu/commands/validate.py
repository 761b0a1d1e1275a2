"""Files to a report that compares methods without truth: `validate`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu import executors
from coffea_pu.chunk_processor import DEFAULT_DATASET, PerEvent
from coffea_pu.commands.run import SUMMARY, summary_bytes
from coffea_pu.errors import UserError
from coffea_pu.jobs.fileset import Files, Input, resolve
from coffea_pu.jobs.folder import alone_in, publish, versions
from coffea_pu.jobs.stream import Selection, Stream, read_pool
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import named_methods
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.physics import balanced
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store, detached
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.embedding import Embedding
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.scoring.validation.report import Sample, Validation
from coffea_pu.scoring.validation.rows import joined

FORMAT_VERSION = 1
MAX_EMBEDDED = 3000


def validate(
    files: Files | Events,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    pileup: Files | Events | None = None,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    golden_json: str | Path | None = None,
    max_events: int | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: bool = True,
) -> Validation:
    """Compare methods without truth, and write a report: Z recoil, MET tails, dijet balance and the embedding test.

    The experiment's stored PUPPI and MET are shown where the files have them. Files with generator particles count as
    simulation, and data is shown over it.

    Args:
        files: Files, named as for `run`; or an event record.
        output: The folder.
        methods: By name; by default the network and PUPPI. Gains are over the one named `puppi`, or else the last.
        pileup: Pileup-only files or events, for the embedding test.
        selection: As for `PileupProcessor`. It is not applied to `pileup`.
        golden_json: Keep only these runs and luminosity blocks, and CMS's simulation.
        max_events: The most selected events of each dataset, drawn from across its files.
        tracker_eta, max_eta: As for `read`.
        executor, workers: As for `run`.
        progress: Show progress bars.

    Example:
        >>> found = pu.validate("znunu.root", "validation", progress=False)
        >>> list(found.scores["simulation"])
        ['gnn', 'puppi']
    """
    methods = named_methods(["gnn", "puppi"]) if methods is None else methods
    if not methods:
        raise UserError("Name at least one method")
    datasets: dict[str, Any] = {DEFAULT_DATASET: files} if isinstance(files, Events) else _by_dataset(resolve(files))
    pool_inputs = pileup if pileup is None or isinstance(pileup, Events) else resolve(pileup)
    chosen = Selection.of(
        selection, golden_json, truth=True, tracker_eta=tracker_eta, max_eta=max_eta, keep_simulation=True
    )
    samples: list[Sample] = []
    with alone_in(output, "validation"), executors.start(executor, workers) as tasks, ExitStack() as stack:
        stream, pool = Stream(tasks, chosen, progress), None
        if pool_inputs is not None:
            pool = read_pool(stream, pool_inputs, stack.enter_context(closing(Store())))
        for dataset, inputs in datasets.items():
            kinds: dict[bool, _Gathered] = defaultdict(_Gathered)
            if pool is not None:
                _embed(kinds, stream, inputs, max_events, pool, methods)
            for (simulated, rows, found), cutflow in stream.map(partial(_measure, methods), inputs, max_events):
                kinds[simulated].rows.append(rows)
                kinds[simulated].cutflow.update(cutflow | found)
            samples += [
                gathered.sample(dataset, kind, len(kinds)) for kind, gathered in sorted(kinds.items()) if gathered.rows
            ]
        if not samples:
            raise UserError("The files hold no event")
        result = Validation(samples, {name: repr(method) for name, method in methods.items()})
        summary = {"format_version": FORMAT_VERSION, **result.summary, "versions": versions()}
        from coffea_pu.plots.validation.report import render

        publish(Path(output), {SUMMARY: summary_bytes(summary), **render(result)})
    return result


@dataclass
class _Gathered:
    """A dataset's data, or its simulation."""

    rows: list[Imbalance] = field(default_factory=list)
    cutflow: Counter[str] = field(default_factory=Counter)
    embedding: Embedding | None = None
    notes: list[str] = field(default_factory=list)

    def sample(self, dataset: str, simulated: bool, kinds: int) -> Sample:
        kind = "simulation" if simulated else "data"
        name = kind if dataset == DEFAULT_DATASET else dataset if kinds == 1 else f"{dataset}, {kind}"
        # A chunk without balanced events may lack the stored weights for want of particles.
        rows = joined([part for part in self.rows if len(part.z)] or self.rows[:1])
        return Sample(name, simulated, Comparison(rows, self.embedding), dict(self.cutflow), self.notes)


def _by_dataset(inputs: Sequence[Input]) -> dict[str, list[Input]]:
    datasets = defaultdict(list)
    for item in inputs:
        datasets[item.dataset].append(item)
    return datasets


def _simulated(events: Events) -> bool:
    return events.why_no_truth is not None or events.flat_truth is not None


def _measure(methods: Mapping[str, Method], events: Events, source: str) -> tuple[bool, Imbalance, dict[str, int]]:
    if StoredPuppi().column in events.flat.further:
        methods = {**methods, "stored": methods.get("stored", StoredPuppi())}
    found = balanced.find(events)
    return _simulated(events), Imbalance.of(events, found, methods, source), found.cutflow


def _signal(events: Events, source: str) -> tuple[bool, Events]:
    return _simulated(events), detached(events)


def _embed(
    kinds: dict[bool, _Gathered],
    stream: Stream,
    inputs: Sequence[Input] | Events,
    max_events: int | None,
    pool: PileupPool,
    methods: Mapping[str, Method],
) -> None:
    with closing(Store()) as store:
        rows: dict[bool, Array] = defaultdict(lambda: np.empty(0, np.int64))
        for (simulated, events), _ in stream.map(_signal, inputs, min(max_events or MAX_EMBEDDED, MAX_EMBEDDED)):
            rows[simulated] = np.concatenate([rows[simulated], store.add(events)])
        for simulated, signal in rows.items():
            if len(signal):
                suited = pool.suited_to(store, signal)
                kinds[simulated].notes.append(suited.note("the embedding test"))
                if suited.fit:
                    kinds[simulated].embedding = Embedding.of(store, signal, suited, methods)
