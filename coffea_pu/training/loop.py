"""From files to a model file: any architecture, label-free or supervised."""

import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coffea_pu.chunk_processor import Cuts
from coffea_pu.errors import UserError
from coffea_pu.jobs.fileset import Files, identity, named_files
from coffea_pu.jobs.loop import Execution
from coffea_pu.jobs.sinks.stream import Stream, source_of
from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import architectures, devices, script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.network import Network
from coffea_pu.record.events import Events
from coffea_pu.record.store import Store
from coffea_pu.scoring.paired import MIN_ENTRIES
from coffea_pu.storage import require_new
from coffea_pu.training import objectives
from coffea_pu.training.data import Data
from coffea_pu.training.intake import Intake, listed
from coffea_pu.training.stages import Stages
from coffea_pu.training.validation import outcome, validate

log = logging.getLogger(__name__)


def train(
    files: Files | Events,
    output: str | Path,
    *,
    architecture: str | None = None,
    supervised: bool = False,
    pileup: Files | Events | None = None,
    balance: bool | None = None,
    start_from: str | Path | None = None,
    met_only: bool = False,
    seed: int = 0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    validation: Files | Events | None = None,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
    max_events: int | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
) -> GNN:
    """Train a network, write it to `output`, and return it as a method.

    The returned method's `about["training"]` holds the recipe, the cutflow and a validation with paired errors.

    Args:
        files: Files, named as for `run`; or an event record.
        output: The model file.
        architecture: `"default"`, `"paper"`, `"slides"`, `"graphsage"`, or one that you registered.
        supervised: Learn from truth. Otherwise no generator particle's momentum and no generator weight is read.
        pileup: Pileup-only files or events, such as zero-bias data, to learn from by event mixing. Of the cuts, only
            the golden JSON applies to them.
        balance: Learn from the momentum balance of Z(μμ) and dijet events too. By default, label-free training does
            if there are 20 of them, and the events reach beyond the tracker.
        start_from: A bundled model's name or a model file to go on from. If the result is not better on the held-out
            events, the file holds the starting weights, and `about["training"]["not_better"]` says why.
        met_only: Tune only the weights for MET, and leave those for jets exactly as they are. Otherwise the weights
            for MET are tuned after those for jets, if 20 Z(μμ) events are held out or `supervised` is set.
        seed: On one kind of CPU, the same seed and files give the same model.
        epochs: Passes over the events: by default 8, more for few events, and at most 5 with `start_from`.
        learning_rate: Adam's highest rate, for the weights for jets or, with `met_only`, for MET. Muon's rate, where
            the recipe has one, changes in proportion.
        validation: The files or events that choose the checkpoint; by default a tenth of the events, or a fifth
            with `start_from`.
        selection: As for `PileupProcessor`.
        golden_json: As for `run`.
        max_events: The most selected events to read, drawn from across the files.
        tracker_eta, max_eta: As for `read`.
        executor, workers, chunksize, skip_bad_files: As for `run`, to read the files. The model does not depend on
            the first three.
        device: `"cpu"`, `"cuda"` or `"auto"`.
        overwrite: Replace the model file if it exists.
        progress: Show progress bars.

    Example:
        >>> gnn = pu.train("znunu.root", "mine.safetensors", architecture="paper", epochs=1, progress=False)
        >>> gnn.about["training"]["recipe"]["objectives"]
        ['masking']
    """
    if epochs is not None and epochs < 1:
        raise UserError(f"epochs must be at least 1, got {epochs}")
    if learning_rate is not None and not 0 < learning_rate <= 1:
        raise UserError(f"learning_rate must lie above 0 and at most at 1, got {learning_rate}")
    start = None if start_from is None else GNN(Model.load(start_from), device)
    layout, network = _network(architecture, start.stored if start else None, seed)
    basic = objectives.basic(network, supervised, bool(balance), pileup is not None)
    inputs, judged_on, pool_inputs = _inputs(files, validation, pileup)
    intake = Intake(network.columns, basic, None if pileup is None else start)
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress)
    devices.find_device(device)  # so that a missing one is refused before the files are read
    if met_only and not (start and start.stored.has_met_weights):
        raise UserError("Tuning only the weights for MET needs a model that has them to start from, such as default")
    rng = np.random.default_rng(seed)
    read = [path for each in (inputs, judged_on, pool_inputs) if isinstance(each, list) for path in named_files(each)]
    require_new(output, overwrite, [*read, start_from or "", golden_json or ""])

    with closing(Store()) as store, closing(Store()) as pool_store, script.one_thread():
        with execution.started() as loop:
            stream = Stream(loop, selection, golden_json, tracker_eta, max_eta, truth=supervised)
            accounts: dict[str, Any] = {}
            pool = held_out = None
            if pool_inputs is not None:
                pool, accounts["pileup"] = stream.pool(pool_inputs, pool_store)
            rows, cutflow, accounts["training"] = intake.read(stream, inputs, store, max_events)
            if judged_on is not None:
                held_out, _, accounts["validation"] = intake.read(stream, judged_on, store, max_events)
        data = Data.split(store, rng.permutation(rows), held_out, pool, start is not None, rng, listed(cutflow))
        if data.pool is None and data.pool_note:
            log.warning(data.pool_note)

        stages = Stages(data, layout, epochs, device, rng, progress)
        jets = None
        if not met_only:
            chosen = objectives.choose(network, basic, balance, data.pool is not None, cutflow)
            jets = stages.for_jets(network, chosen, start, learning_rate)
        kept = jets.method if jets and not jets.not_better else start
        assert kept is not None
        met = stages.for_met(kept, supervised, learning_rate if met_only else None)
        if (first := jets or met) is None:
            raise UserError(
                f"The weights for MET need {MIN_ENTRIES} Z(μμ) events to train on, and as many held out."
                f"{listed(cutflow)}"
            )
        shown = first.method
        if met and not met.not_better:
            kept = shown = met.method
        checks = validate({"network": shown} | ({"start": start} if start else {"default": GNN(device=device)}), data)
    about: dict[str, Any] = {
        "supervised": supervised,
        "balance": "balance" in first.about["recipe"]["objectives"],
        "pileup": data.pool_note,
        "started_from": start and {"sha256": start.stored.sha256, "training": start.about["training"]},
        "pretrained_on": start and _pretrained_on(start.about["training"]),
        **first.about,
        "seed": seed,
        "cutflow": cutflow,
        **_account(accounts),
        "events": len(data.training),
        "held_out_events": len(data.held_out),
        "jets": jets and {"not_better": jets.not_better},
        "met": met and met.about | {"not_better": met.not_better},
    }
    if start is not None:
        about["not_better"] = first.not_better if kept is start else None
    kept.stored.with_training(about | checks).save(output)
    if start is not None and first.not_better:
        log.warning(outcome(about))
    return GNN(Path(output))


def _account(accounts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """That of the training events, with the others' inside. A model is passed on, so it does not list its files."""
    kept = {role: {key: item for key, item in account.items() if key != "files"} for role, account in accounts.items()}
    return kept.pop("training") | {"other_inputs": kept}


def _pretrained_on(training: Mapping[str, Any]) -> str | None:
    """The simulation whose truth a model has learnt from, if any."""
    if training.get("pretrained_on") or training.get("supervised"):
        return training.get("pretrained_on") or "simulation"
    return training.get("started_from") and _pretrained_on(training["started_from"]["training"])


def _network(architecture: str | None, start: Model | None, seed: int) -> tuple[dict[str, Any], Network]:
    layout = architectures.named(architecture or "default")
    if start is not None:
        if architecture and layout != start.architecture:
            raise UserError(f"The model to start from does not have the architecture {architecture!r}")
        return start.architecture, start.network()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return layout, architectures.build(layout)


def _inputs(files: Files | Events, *others: Files | Events | None) -> list[Any]:
    """Of the training, the validation and the pool."""
    found = [None if each is None else source_of(each) for each in (files, *others)]
    training, held_out = found[:2]
    if isinstance(training, list) and isinstance(held_out, list):
        trained_on = {identity(item.path) for item in training}
        for item in held_out:
            if identity(item.path) in trained_on:
                raise UserError(f"{item.path} is named for both training and validation")
    return found
