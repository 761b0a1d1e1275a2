"""Per-particle weights, jets and MET as files that line up with the inputs: `weights`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import accumulate

from coffea_pu import formats
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration, Calibrations, assign, load_all, radii_of
from coffea_pu.chunk_processor import DEFAULT_DATASET, ChunkProcessor, Cuts, select
from coffea_pu.errors import UserError
from coffea_pu.formats.friends import columns
from coffea_pu.formats.friends.reading import FORMAT_VERSION
from coffea_pu.formats.friends.writing import WRITERS
from coffea_pu.io.branches import NanoColumns
from coffea_pu.jobs.alignment import paired
from coffea_pu.jobs.fileset import Files, resolve
from coffea_pu.jobs.folder import SUMMARY, Folder, alone_in, fully_described, publish, summary_bytes, versions
from coffea_pu.jobs.loop import Execution
from coffea_pu.jobs.selection import all_cuts
from coffea_pu.jobs.sinks.aligned import write_aligned
from coffea_pu.jobs.sinks.friends import Friends, earlier_files, file_names, write_friends
from coffea_pu.jobs.sinks.sums import counted
from coffea_pu.methods.calling import Method, check_named, devices
from coffea_pu.methods.names import named_methods
from coffea_pu.objects import jet_records, met_records
from coffea_pu.physics.jets import check_radius
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

JET_MIN_PT = 10.0
_PRODUCT = "weights"


@dataclass(frozen=True)
class _Rows(ChunkProcessor):
    """A chunk's rows. They go back to the driver, so the workers need no shared disk."""

    methods: Mapping[str, Method]
    particles: bool
    radius: float
    area: bool
    substructure: bool
    calibration: Mapping[str, Calibration]
    selection: Cuts
    tracker_eta: float | None
    max_eta: float | None
    weight: None = None

    def process(self, events: ak.Array, wanted: Array | None = None) -> dict[str, Any]:
        """One row for each event, or for each in the mask `wanted`. One that the selection leaves out is empty."""
        branches = NanoColumns(events)
        if wanted is not None and not wanted.all():
            events, branches = events[wanted], branches.masked(wanted)
        keep, cutflow = select(events, self.selection)
        output = self.fill(self.read(branches.masked(keep)), source=branches.source)
        assert branches.entries is not None
        rows = columns.rows(columns.numbers(formats.identify(branches), branches.entries), output["columns"], keep)
        return output | {"columns": rows, "cutflow": {DEFAULT_DATASET: cutflow}}

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        filled = {columns.BAD_CANDIDATES: events.n_bad.astype(np.int32)}
        for name, method in self.methods.items():
            reconstruction = Reconstruction.of_method(events, name, method, source)
            calibration = self.calibration.get(name)
            options = {"area": self.area, "substructure": self.substructure}
            jets = jet_records(reconstruction, self.radius, JET_MIN_PT, calibration, **options)
            weights = events.flat.jagged(reconstruction.weights) if self.particles else None
            filled |= columns.of_method(name, weights, jets, met_records(reconstruction, calibration))
        return {
            "columns": filled,
            "bad_candidates": {dataset: int(np.count_nonzero(events.n_bad))},
            "track_labels": {events.label_source: len(events)},
            "devices": dict.fromkeys(devices(self.methods), len(events)),
        }

    def empty(self) -> ak.Array:
        """The rows of no events, without starting any network on the driver."""
        without_networks = replace(self, methods=dict.fromkeys(self.methods, lambda events: events.weights_from(0.0)))
        filled = without_networks.fill(formats.no_events())["columns"]
        return columns.rows(columns.numbers({}, np.empty(0, np.int64)), filled, np.empty(0, bool))


def _check(methods: Mapping[str, Method], format: str) -> None:
    check_named(methods)
    if format not in WRITERS:
        raise UserError(f"Unknown format {format!r}. Choose {' or '.join(WRITERS)}.")
    if not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) for name in methods):
        raise UserError(f"The methods' names become branch names, so they take letters and digits only: {[*methods]}")
    if shared := columns.clashes(methods):
        raise UserError(f"The methods {[*methods]} would give two branches the name {shared[0]}. Rename one.")


def write_weights(
    files: Files,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    align: Files | None = None,
    particles: bool = True,
    format: str = "root",
    radius: float | None = None,
    area: bool = False,
    substructure: bool = False,
    calibration: Calibrations = None,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Write one friend file of weights, jets and MET for each input, and return the summary.

    An input with an unreadable chunk gets no file, since the entries after the gap would not line up.

    Args:
        files, output, tracker_eta, max_eta, executor, workers, chunksize, skip_bad_files, progress: As for `run`.
        selection, golden_json: As for `run`. An event that is left out keeps its entry, which is empty and marked.
        methods: By name; by default the network and PUPPI.
        align: NanoAOD files, named as `files` are. Each then gets a friend in place of the inputs, entry for entry,
            from whichever inputs hold its events. If both are filesets, datasets of one name belong together.
        particles: Write each particle's weight too, which takes most of the room.
        format: `"root"` or `"parquet"`.
        radius: The anti-kt radius; by default that of the calibration, or else 0.7.
        area, substructure: As for `jets`.
        calibration: One or more files from `calibrate`. Each corrects the jets and the MET of its own method.

    Example:
        >>> list(pu.write_weights("znunu.root", "weights", progress=False)["files"].values())
        ['znunu.weights.root']
    """
    methods = named_methods(["gnn", "puppi"]) if methods is None else methods
    _check(methods, format)
    calibrations = load_all(calibration)
    radius = radii_of(calibrations)[0] if radius is None else radius
    check_radius(radius)
    by_method = {name: found for (name, _), found in assign(calibrations, methods, [radius]).items()}
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress)
    inputs, nanoaods = (resolve(files), []) if align is None else paired(resolve(files), resolve(align))
    cuts = all_cuts(selection, golden_json)
    processor = _Rows(dict(methods), particles, radius, area, substructure, by_method, cuts, tracker_eta, max_eta)
    settings = vars(processor) | {"format": format, "aligned": bool(nanoaods)}
    folder = Folder.of(output, _PRODUCT, settings, fully_described(methods) and fully_described(selection))

    with alone_in(output, _PRODUCT):
        earlier = earlier_files(folder, nanoaods or inputs, format)
        names = file_names(nanoaods or inputs, format, earlier.files)
        sink = Friends(folder, format, processor.empty())
        with execution.started() as loop:
            if nanoaods:
                done = write_aligned(loop, inputs, nanoaods, processor, sink)
            else:
                done = write_friends(loop, inputs, processor, sink)
        written = {file.input.path: names[file.input] for file, _ in done.friends}
        kept = {path: name for path, name in earlier.files.items() if path not in written}
        still_good = done.orphans if earlier.same_job else ()
        outdated = earlier.outdated | {item["file"] for item in done.account["skipped"]}.difference(still_good)
        nothing: dict[str, Any] = {"cutflow": {}, "track_labels": {}, "devices": {}}
        counts = accumulate((each for pieces in done.counts for each in pieces.counts()), nothing)
        summary = {
            "format_version": FORMAT_VERSION,
            "events": sum(file.entries for file, _ in done.friends),
            **counted(counts),
            **done.account,
            "cutflow": counts["cutflow"].get(DEFAULT_DATASET, {}),
            "files": written,
            "earlier_files": {path: name for path, name in kept.items() if path not in outdated},
            "outdated_files": {path: name for path, name in kept.items() if path in outdated},
            "uuids": earlier.uuids | {file.input.path: file.uuid.hex() for file, _ in done.friends},
            "job": folder.job,
            "track_labels": counts["track_labels"],
            "devices": counts["devices"],
            "settings": json.loads(json.dumps(settings, default=repr)),
            "versions": versions(),
        }
        staged = {names[file.input]: friend.path for file, friend in done.friends}
        publish(folder.path, {SUMMARY: summary_bytes(summary), **staged}, replace=False)
        folder.tidy()
    return summary
