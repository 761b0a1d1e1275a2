"""Files to a stored calibration."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from coffea_pu.calibration.deriving.derive import derive
from coffea_pu.calibration.deriving.steps import Step
from coffea_pu.chunk_processor import Cuts, FunctionProcessor, PerEvent
from coffea_pu.errors import UserError
from coffea_pu.jobs.fileset import Files, identity, named_files, resolve
from coffea_pu.jobs.folder import Folder, alone_in, fully_described
from coffea_pu.jobs.loop import Execution, Loop
from coffea_pu.jobs.selection import all_cuts
from coffea_pu.jobs.sinks.sums import add_up, counted
from coffea_pu.methods.calling import Method, is_method
from coffea_pu.methods.names import model_files, name_of, named_methods
from coffea_pu.physics.jets import DEFAULT_RADIUS, check_radius
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.storage import require_new

_PRODUCT = "calibration"


def _measure(
    step: Step, data: Collection[str], events: Events, dataset: str, weight: Array, source: str
) -> dict[str, Any]:
    """`data` names the datasets that count as data whatever they hold."""
    return step(events, dataset, weight, source, dataset in data)


def calibrate(
    files: Files,
    output: str | Path,
    method: Method | str = "gnn",
    *,
    radius: float = DEFAULT_RADIUS,
    data: Files | None = None,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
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

    Simulation gives the corrections of the jets and the MET, the resolution, the flavour source and `puIdDisc`. If
    there is data too, Z(μμ)+jet and dijet events in both give the residual correction and the resolution's scale
    factor. The files are read twice, and for CHS three times. A job that was interrupted goes on where it stopped.

    Args:
        files: As for `run`. `events.is_data` tells data from simulation. The datasets of a fileset are fitted
            together, and their differences give an uncertainty.
        output: The file: `.json`, or `.json.gz`.
        method: A method, or a name that the commands know.
        radius: The anti-kt radius.
        data: More files, which count as data whatever they hold.
        selection, golden_json, weight, tracker_eta, max_eta: As for `run`.
        executor, workers, chunksize, skip_bad_files, progress: As for `run`.
        overwrite: Replace the file if it exists.

    Example:
        >>> about = pu.calibrate("znunu.root", "jec.json", "puppi", radius=0.4, progress=False)
        >>> jets = pu.jets(events, pu.Puppi(), 0.4, min_pt=30, calibration="jec.json")
        >>> about["jet_type"], bool(ak.all(jets.JES.up.pt > jets.pt))
        ('AK4PFPuppi', True)
    """
    chosen = named_methods([method])[method] if isinstance(method, str) else method
    if not is_method(chosen):
        raise UserError(f"A calibration is for one method, such as pu.GNN() or 'puppi', but got {method!r}")
    check_radius(radius)
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress)
    cuts = all_cuts(selection, golden_json)
    of_data = [replace(item, dataset=f"{item.dataset} (data)") for item in (resolve(data) if data else [])]
    taken = {identity(item.path) for item in of_data}
    named = resolve(files)
    inputs = [item for item in named if identity(item.path) not in taken] + of_data
    require_new(output, overwrite, [*named_files(named + of_data), *model_files(chosen), golden_json or ""])
    data_names = sorted({item.dataset for item in of_data})
    acceptance = {"tracker_eta": tracker_eta, "max_eta": max_eta}
    resumable = all(map(fully_described, (chosen, selection, weight)))
    work = Path(output).with_name(f".{Path(output).name}.work")
    accounts: list[dict[str, Any]] = []

    def measure(loop: Loop, step: Step) -> dict[str, Any]:
        processor = FunctionProcessor(partial(_measure, step, data_names), cuts, weight, tracker_eta, max_eta)
        settings = vars(step) | acceptance | {"data": data_names, "selection": cuts, "weight": weight}
        total, account = add_up(loop, inputs, processor, Folder.of(work, _PRODUCT, settings, resumable))
        accounts.append(counted(total) | {"skipped": account["skipped"]})
        return total

    with alone_in(work, _PRODUCT):
        with execution.started() as loop:
            given = [name for name, value in acceptance.items() if value is not None]
            calibration = derive(partial(measure, loop), name_of(chosen), chosen, float(radius), given)
        skipped = {str(item): item for account in accounts for item in account["skipped"]}  # passes read other branches
        calibration = calibration.with_about(accounts[-1] | {"skipped": list(skipped.values())})
        calibration.save(output)
    shutil.rmtree(work, ignore_errors=True)
    return calibration.about
