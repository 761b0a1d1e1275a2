"""Files to a stored calibration."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coffea_pu import executors
from coffea_pu.calibration.derive import Step, derive
from coffea_pu.chunk_processor import DEFAULT_DATASET, ChunkProcessor, PerEvent
from coffea_pu.errors import UserError
from coffea_pu.jobs.collect import collect
from coffea_pu.jobs.fileset import Files, identity, resolve
from coffea_pu.jobs.folder import Folder, alone_in, fully_described
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import name_of, named_methods
from coffea_pu.physics.jets import DEFAULT_RADIUS, check_radius
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.storage import require_new

_PRODUCT = "calibration"


@dataclass(frozen=True)
class _Measuring(ChunkProcessor):
    step: Step
    data: tuple[str, ...]
    """The datasets that count as data whatever they hold."""
    selection: PerEvent | Mapping[str, PerEvent] | None
    weight: PerEvent | None
    tracker_eta: float | None
    max_eta: float | None

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        measured = self.step(events, dataset, events.weight if weight is None else weight, source, dataset in self.data)
        return measured | {"cutflow": {dataset: {"all": len(events)}}, "generator_sumw": {dataset: 0.0}}


def calibrate(
    files: Files,
    output: str | Path,
    method: Method | str = "gnn",
    *,
    radius: float = DEFAULT_RADIUS,
    data: Files | None = None,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    weight: PerEvent | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Derive one method's jet corrections, write them for correctionlib, and return what the file says of itself.

    Simulation gives the correction, the resolution and the MET's noise. If there is data too, Z(μμ)+jet and dijet
    events in both give the residual correction. The files are read twice, and for CHS three times. A job that was
    interrupted goes on where it stopped.

    Args:
        files: As for `run`. Events with neither generator particles nor generator weights are data. The datasets of
            a fileset are fitted together, and their differences give an uncertainty.
        output: The file: `.json`, or `.json.gz`.
        method: A method, or a name that the commands know.
        radius: The anti-kt radius.
        data: More files, which count as data even if they have truth.
        selection, weight, tracker_eta, max_eta, executor, workers, chunksize, skip_bad_files, progress: As for `run`.
        overwrite: Replace the file if it exists.

    Example:
        >>> about = pu.calibrate("znunu.root", "jec.json", "puppi", radius=0.4, progress=False)
        >>> jets = pu.jets(events, pu.Puppi()(events), 0.4, min_pt=30, calibration="jec.json")
        >>> about["jet_type"], bool(ak.all(jets.JES.up.pt > jets.pt))
        ('AK4PFPuppi', True)
    """
    chosen = named_methods([method])[method] if isinstance(method, str) else method
    if not callable(chosen) or isinstance(chosen, type):
        raise UserError(f"A calibration is for one method, such as pu.GNN() or 'puppi', but got {method!r}")
    check_radius(radius)
    require_new(output, overwrite)
    of_data = [replace(item, dataset=f"{item.dataset} (data)") for item in (resolve(data) if data else [])]
    taken = {identity(item.path) for item in of_data}
    inputs = [item for item in resolve(files) if identity(item.path) not in taken] + of_data
    executor, data_names = executors.choose(executor, workers), tuple(sorted({item.dataset for item in of_data}))
    work = Path(output).with_name(f".{Path(output).name}.work")

    def measure(step: Step) -> dict[str, Any]:
        processor = _Measuring(step, data_names, selection, weight, tracker_eta, max_eta)
        folder = Folder.of(work, _PRODUCT, vars(processor), all(map(fully_described, (chosen, selection, weight))))
        total, account = collect(
            processor, inputs, folder, executor, workers, chunksize, None, skip_bad_files, progress
        )
        return total | {"skipped": account["skipped"]}

    with alone_in(work, _PRODUCT):
        calibration = derive(measure, name_of(chosen), chosen, float(radius))
        calibration.save(output)
    shutil.rmtree(work, ignore_errors=True)
    return calibration.about
