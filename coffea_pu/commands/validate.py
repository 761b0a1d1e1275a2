"""Files to a report that compares methods without truth: `validate`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from coffea.processor import accumulate

from coffea_pu.chunk_processor import DEFAULT_DATASET, Cuts
from coffea_pu.errors import InputError, UserError
from coffea_pu.jobs.fileset import Files
from coffea_pu.jobs.folder import SUMMARY, Folder, alone_in, fully_described, publish, summary_bytes, versions
from coffea_pu.jobs.loop import Execution
from coffea_pu.jobs.sinks.stream import Source, Stream, fill_record, source_of
from coffea_pu.jobs.sinks.sums import Sums, counted
from coffea_pu.methods.calling import Method, check_named
from coffea_pu.methods.names import named_methods
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.physics import balanced
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store, detached
from coffea_pu.scoring.validation import reweighting, survey, tail
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.embedding import Embedding
from coffea_pu.scoring.validation.gathering import Gathered
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.scoring.validation.report import Sample, Validation

FORMAT_VERSION = 1
MAX_EMBEDDED = 3000
_PRODUCT = "validation"
_KINDS = {True: "data", None: "events", False: "simulation"}
"""By `is_data`, in the report's order."""

Key = tuple[str, bool | None]
"""A sample: a dataset, and `is_data`."""


def validate(
    files: Files | Events,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    pileup: Files | Events | None = None,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
    max_events: int | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    progress: bool = True,
) -> Validation:
    """Compare methods without truth, and write a report: Z recoil, W mass, MET, jets, dijet balance and embedding.

    The experiment's stored PUPPI and MET are shown where the files have them. Data is shown over simulation, which
    is weighted to its pileup. A rerun does only what is missing, as for `run`.

    Args:
        files: Files, named as for `run`; or an event record.
        output: The folder.
        methods: By name; by default the network and PUPPI. Gains are over the one named `puppi`, or else the last.
        pileup: Pileup-only files or events, for the embedding test.
        selection: As for `PileupProcessor`. It is not applied to `pileup`.
        golden_json: As for `run`.
        max_events: The most selected events of each dataset, drawn from across its files.
        tracker_eta, max_eta: As for `read`.
        executor, workers, chunksize, skip_bad_files: As for `run`.
        progress: Show progress bars.

    Example:
        >>> found = pu.validate("znunu.root", "validation", progress=False)
        >>> list(found.scores["simulation"])
        ['gnn', 'puppi']
    """
    methods = named_methods(["gnn", "puppi"]) if methods is None else methods
    check_named(methods)
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress)
    source = source_of(files)
    pool_source = None if pileup is None else source_of(pileup)

    with alone_in(output, _PRODUCT):
        with execution.started() as loop, closing(Store()) as pool_store:
            stream = Stream(loop, selection, golden_json, tracker_eta, max_eta, truth=True)
            processor = stream.processor(partial(_measure, methods))
            settings = vars(processor) | {"function": dict(methods)}
            folder = Folder.of(output, _PRODUCT, settings, fully_described(methods) and fully_described(selection))
            pool, pool_account = (None, None) if pool_source is None else stream.pool(pool_source, pool_store)
            account: dict[str, Any] = {"skipped": []}
            if isinstance(source, Events):
                gathered, counts = _gather([fill_record(source, processor, max_events)])
            else:
                done = loop.run(source, processor, sums := Sums(folder), max_events, each_dataset=True)
                gathered, counts = _gather(sums.by_file(done))
                account = done.account
            if not gathered:
                raise UserError("The files hold no selected event")
            embedded = {} if pool is None else dict(_embed(stream, source, max_events, pool, methods))

        samples = []
        for key, name in _names(gathered).items():
            embedding, notes = embedded.get(key, (None, []))
            found = gathered[key]
            simulated = None if key[1] is None else not key[1]
            comparison = Comparison(found.rows(), embedding)
            notes = [*found.notes(), *notes]
            samples.append(Sample(name, simulated, comparison, dict(found.cutflow), notes, found.survey, found.tail))
        account |= counts | ({} if pool_account is None else {"other_inputs": {"pileup": pool_account}})
        result = Validation(
            reweighting.to_the_data(samples), {name: repr(method) for name, method in methods.items()}, account
        )
        _store(result, folder)
    return result


def _store(result: Validation, folder: Folder) -> None:
    from coffea_pu.plots.validation.report import render  # here, because workers import this module and draw nothing

    summary = {"format_version": FORMAT_VERSION, **result.summary, "versions": versions()}
    publish(folder.path, {SUMMARY: summary_bytes(summary), **render(result)})
    folder.tidy()


def _measure(methods: Mapping[str, Method], events: Events, dataset: str, weight: Array, source: str) -> dict[str, Any]:
    if not len(events):
        return {"parts": []}
    if StoredPuppi().holds_for(events):
        methods = {**methods, "stored": methods.get("stored", StoredPuppi())}
    found = balanced.find(events)
    rows = Imbalance.of(events, found, methods, source)
    listed = tail.worst(tail.find(events, found.z | found.dijet, rows, methods, source))
    part = {"is_data": events.is_data, "rows": vars(rows), "cutflow": found.cutflow, "tail": listed}
    return {"parts": [part], "survey": survey.fill(events, methods, source)}


def _gather(outputs: Iterable[dict[str, Any]]) -> tuple[dict[Key, Gathered], dict[str, int]]:
    """From one output a file: the samples, and the count of their events."""
    gathered: dict[Key, Gathered] = defaultdict(Gathered)
    counts: Counter[str] = Counter()
    for output in outputs:
        counts.update(counted(output))
        [(dataset, cutflow)] = output["cutflow"].items()
        if output["parts"]:
            sample = gathered[dataset, output["parts"][0]["is_data"]]
            sample.cutflow.update(cutflow)
            sample.survey = accumulate([sample.survey, dict(output["survey"])])
        for part in output["parts"]:
            sample.tail = tail.worst(sample.tail + part["tail"])
            sample.add(Imbalance(**part["rows"]))
            sample.cutflow.update(part["cutflow"])
    return gathered, dict(counts)


def _names(samples: Iterable[Key]) -> dict[Key, str]:
    """In the report's order. Loose files go by their kind, and no two samples share a name."""
    kinds = defaultdict(list)
    for dataset, is_data in samples:
        kinds[dataset].append(is_data)
    names: dict[Key, str] = {}
    for dataset, found in kinds.items():
        for is_data in sorted(found, key=list(_KINDS).index):
            name = dataset if len(found) == 1 else f"{dataset}, {_KINDS[is_data]}"
            if dataset == DEFAULT_DATASET:
                name = _KINDS[is_data]
            while name in names.values() or (name != dataset and name in kinds):
                name += " (other files)"
            names[dataset, is_data] = name
    return names


def _detached(events: Events, source: str) -> Events:
    return detached(events)


def _embed(
    stream: Stream, source: Source, max_events: int | None, pool: PileupPool, methods: Mapping[str, Method]
) -> Iterator[tuple[Key, tuple[Embedding | None, list[str]]]]:
    """Each sample's embedding test, and what is to be said of it."""
    for dataset, inputs in _by_dataset(source).items():
        with closing(Store()) as store:
            rows = _read_signal(stream, inputs, store, min(max_events or MAX_EMBEDDED, MAX_EMBEDDED))
            for is_data, signal in rows.items():
                suited = pool.suited_to(store, signal)
                embedding = Embedding.of(store, signal, suited, methods) if suited.fit else None
                yield (dataset, is_data), (embedding, [suited.note("the embedding test")])


def _read_signal(stream: Stream, inputs: Source, store: Store, most: int) -> dict[bool | None, Array]:
    """The rows in the store, by `is_data`. What cannot be read is already in the job's account."""
    rows = defaultdict(list)

    def take(events: Events) -> None:
        if len(events):
            rows[events.is_data].append(store.add(events))

    with suppress(InputError):  # with `skip_bad_files`, all of one dataset may be unreadable
        stream.read(inputs, _detached, take, most)
    return {is_data: np.concatenate(parts) for is_data, parts in rows.items()}


def _by_dataset(source: Source) -> Mapping[str, Source]:
    if isinstance(source, Events):
        return {DEFAULT_DATASET: source}
    datasets = defaultdict(list)
    for item in source:
        datasets[item.dataset].append(item)
    return datasets
