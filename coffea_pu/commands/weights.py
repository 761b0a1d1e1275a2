"""Per-particle weights, jets and MET as files that line up with the inputs."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow.feather

from coffea_pu import executors, formats
from coffea_pu.calibration.stored import Calibration, Calibrations, assign, load_all, radii_of
from coffea_pu.commands.run import SUMMARY, summary_bytes
from coffea_pu.errors import UserError
from coffea_pu.formats import friend
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Files, Input, covers, resolve
from coffea_pu.jobs.folder import Folder, alone_in, digest, fully_described, publish, versions
from coffea_pu.jobs.ledger import Ledger
from coffea_pu.methods.calling import Method, devices, flat_weights
from coffea_pu.methods.names import named_methods
from coffea_pu.objects import jets, met
from coffea_pu.physics.jets import check_radius
from coffea_pu.record.events import Events
from coffea_pu.scoring.archive import FORMAT_VERSION
from coffea_pu.storage import atomic

JET_MIN_PT = 10.0


@dataclass(frozen=True)
class _Columns:
    """Runs on a worker. The columns go back to the driver, so the workers need no shared disk."""

    methods: Mapping[str, Method]
    radius: float
    tracker_eta: float | None
    max_eta: float | None
    area: bool
    substructure: bool
    calibration: Mapping[str, Calibration]

    def __call__(self, nano: ak.Array) -> tuple[ak.Array, dict[str, Any]]:
        events = formats.from_nanoevents(nano, tracker_eta=self.tracker_eta, max_eta=self.max_eta)
        notes = {"track_labels": [events.label_source], "devices": sorted(devices(self.methods))}
        return self.of(events, nano.metadata["entrystart"], nano.metadata["filename"]), notes

    def of(self, events: Events, first_entry: int, source: str) -> ak.Array:
        columns = {"entry": np.arange(first_entry, first_entry + len(events))}
        for name, method in self.methods.items():
            weights = events.flat.jagged(flat_weights(name, method, events, source))
            calibration = self.calibration.get(name)
            found = jets(
                events,
                weights,
                self.radius,
                min_pt=JET_MIN_PT,
                area=self.area,
                substructure=self.substructure,
                calibration=calibration,
            )
            columns |= friend.columns(name, weights, found, met(events, weights, calibration=calibration))
        return ak.Array(columns)


class _Pieces:
    """One input's finished chunks on the driver's disk, until they are joined into its output file."""

    def __init__(self, place: Path, file: File, form: str, empty: ak.Array) -> None:
        self._place, self._entries, self._form, self._empty = place, file.entries, form, empty
        self.joined, self.whole = place / f"joined.{form}", False
        # Start again if the pieces were joined, and the joined file has since been changed or removed.
        if not self._is_joined() and not all(self._path(span, ".arrow").exists() for span in self.spans):
            shutil.rmtree(place)

    @property
    def spans(self) -> list[Span]:
        return sorted(
            (int(path.stem.split("-")[0]), int(path.stem.split("-")[1])) for path in self._place.glob("*-*.json")
        )

    def _path(self, span: Span, suffix: str) -> Path:
        return self._place / f"{span[0]}-{span[1]}{suffix}"

    def add(self, span: Span, result: tuple[ak.Array, dict[str, Any]]) -> None:
        columns, notes = result
        with atomic(self._path(span, ".arrow")) as scratch:
            pyarrow.feather.write_feather(ak.to_arrow_table(columns, extensionarray=False), scratch)
        with atomic(self._path(span, ".json")) as scratch:  # second, because it marks the chunk as done
            scratch.write_text(json.dumps(notes))

    def notes(self, key: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for span in self.spans:
            counts.update(dict.fromkeys(json.loads(self._path(span, ".json").read_text())[key], span[1] - span[0]))
        return counts

    def close(self) -> None:
        """Write the output file if every entry is there."""
        spans = self.spans
        if self.whole or not covers(spans, self._entries):
            return

        def chunks() -> Iterator[ak.Array]:
            for span in spans:
                yield ak.from_arrow(pyarrow.feather.read_table(self._path(span, ".arrow")))

        if not self._is_joined():
            with atomic(self.joined) as scratch:
                friend.WRITERS[self._form](scratch, chunks() if spans else [self._empty])
            with atomic(self._stamp()) as scratch:
                scratch.touch()
        for span in spans:
            self._path(span, ".arrow").unlink(missing_ok=True)
        self.whole = True

    def _stamp(self) -> Path:
        status = self.joined.stat()
        return self._place / f"joined.{status.st_size}.{status.st_mtime_ns}"

    def _is_joined(self) -> bool:
        """The published file is a link to the joined one, so whatever changes it changes this too."""
        return self.joined.exists() and self._stamp().exists()


def _earlier_files(folder: Folder, inputs: list[Input], form: str) -> tuple[dict[str, str], set[str]]:
    """The files that earlier jobs left in the folder, by input; and the inputs whose file is marked as outdated.

    The other files that stay must be of the same making.
    """
    if not (folder.path / SUMMARY).is_file():
        return {}, set()
    summary = json.loads((folder.path / SUMMARY).read_text())
    listed, outdated = summary["earlier_files"] | summary["files"], summary["outdated_files"]
    files = {path: name for path, name in (listed | outdated).items() if (folder.path / name).exists()}
    if not all(name.endswith(f".{form}") for name in files.values()):
        raise UserError(f"{folder.path} holds weights in another format than {form}. Name another folder.")
    if summary["job"] != folder.job and files.keys() - outdated.keys() - {item.path for item in inputs}:
        raise UserError(
            f"{folder.path} holds weights made with other settings, other versions or a method of your own. "
            "Name another folder, or delete this one."
        )
    return files, set(outdated)


def _names(inputs: list[Input], form: str, earlier: Mapping[str, str]) -> dict[Input, str]:
    """Each input's own name; where several share one, with a tag of the full path."""
    stems = {item: re.sub(r"[^\w.+-]+", "-", Path(item.path.partition("?")[0]).stem)[:150] for item in inputs}
    count = Counter(
        name.lower() for name in [*(f"{stem}.weights.{form}" for stem in stems.values()), *earlier.values()]
    )
    tags = {
        item: "" if count[f"{stem}.weights.{form}".lower()] == 1 else f"-{digest(item.path)[:8]}"
        for item, stem in stems.items()
    }
    return {item: earlier.get(item.path, f"{stem}{tags[item]}.weights.{form}") for item, stem in stems.items()}


def write_weights(
    files: Files,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    format: str = "root",
    radius: float | None = None,
    area: bool = False,
    substructure: bool = False,
    calibration: Calibrations = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Write one file of weights, jets and MET for each input, and return the summary.

    An input with an unreadable chunk gets no file, since the entries after the gap would not line up.

    Args:
        files, output, tracker_eta, max_eta, executor, workers, chunksize, skip_bad_files, progress: As for `run`.
        methods: By name; by default the network and PUPPI.
        format: `"root"` or `"parquet"`.
        radius: The anti-kt radius; by default that of the calibration, or else 0.7.
        area, substructure: As for `jets`.
        calibration: One or more files from `calibrate`. Each corrects the jets and the MET of its own method.

    Example:
        >>> list(pu.write_weights("znunu.root", "weights", progress=False)["files"].values())
        ['znunu.weights.root']
    """
    methods = named_methods(["gnn", "puppi"]) if methods is None else methods
    if format not in friend.WRITERS:
        raise UserError(f"Unknown format {format!r}. Choose {' or '.join(friend.WRITERS)}.")
    if not methods or not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) for name in methods):
        raise UserError(
            f"The methods' names become branch names, so they take letters and digits only: {list(methods)}"
        )
    calibrations = load_all(calibration)
    radius = radii_of(calibrations)[0] if radius is None else radius
    check_radius(radius)
    by_method = {name: found for (name, _), found in assign(calibrations, methods, [radius]).items()}
    inputs, executor = resolve(files), executors.choose(executor, workers)
    task = _Columns(methods, radius, tracker_eta, max_eta, area, substructure, by_method)
    settings = vars(task) | {
        "methods": {name: repr(method) for name, method in methods.items()},
        "calibration": {name: repr(found) for name, found in by_method.items()},
        "format": format,
    }
    folder = Folder.of(output, "weights", settings, fully_described(methods))
    without_network = replace(task, methods=dict.fromkeys(methods, lambda events: events.weights_from(0.0)))
    empty = without_network.of(formats.no_events(), 0, "")

    with alone_in(output, "weights"):
        earlier, outdated = _earlier_files(folder, inputs, format)
        names = _names(inputs, format, earlier)
        with executors.start(executor, workers) as pool:
            ledger = Ledger(pool, skip_bad_files, progress)
            done = ledger.complete(
                inputs, chunksize, lambda file: _Pieces(folder.place(file), file, format, empty), task
            )
        pieces = {file.input: work for file, work in done}
        whole = [file for file, work in done if work.whole]
        ledger.require(bool(whole))
        skipped = {item["file"]: item | {"entry_start": 0, "entry_stop": None} for item in reversed(ledger.left_out())}
        written = {file.input.path: names[file.input] for file in whole}
        kept = {path: name for path, name in earlier.items() if path not in written}
        outdated |= skipped.keys()
        summary = {
            "format_version": FORMAT_VERSION,
            "events": sum(file.entries for file in whole),
            "files": written,
            "earlier_files": {path: name for path, name in kept.items() if path not in outdated},
            "outdated_files": {path: name for path, name in kept.items() if path in outdated},
            "job": folder.job,
            "skipped": list(reversed(skipped.values())),
            **{
                key: dict(sum((pieces[file.input].notes(key) for file in whole), Counter()))
                for key in ("track_labels", "devices")
            },
            "settings": settings,
            "versions": versions(),
        }
        joined = {names[file.input]: pieces[file.input].joined for file in whole}
        publish(folder.path, {SUMMARY: summary_bytes(summary), **joined}, replace=False)
        folder.tidy()
    return summary
