"""Made-up events with a model's weights for them, against which an integration of its export can be checked."""

import numpy as np
import torch

from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn import inference
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.model_file import Model
from coffea_pu.record.labels import LV, PU, UNLABELLED

WHOLE_NUMBERS = ("label", "charge", "pdgId")
_COUNTS = (700, 0, 1, 300)


def inputs(model: Model) -> dict[str, Array]:
    """By name and type as ONNX takes them. The events hold what an integration is likely to get wrong.

    Those are an empty event, one of a single particle, a jet across φ = ±π, slots without pT, tracks without dz,
    and neutrals with a track's label.
    """
    rng = np.random.default_rng(0)
    total = sum(_COUNTS)
    in_jet = rng.random(total) < 0.1
    eta = np.where(in_jet, rng.normal(1, 0.2, total), rng.uniform(-4.5, 4.5, total))
    phi = np.where(in_jet, rng.normal(0, 0.2, total), rng.uniform(0, 2 * np.pi, total)) % (2 * np.pi) - np.pi
    pt = (0.2 + rng.exponential(np.where(in_jet, 6, 0.8))) * (rng.random(total) > 0.01)
    charge = rng.choice([-1, 0, 1], total) * (np.abs(eta) < 2.5)
    fitted = (charge != 0) & (rng.random(total) < 0.7)
    dz = np.where((charge != 0) & (rng.random(total) < 0.9), rng.normal(0, np.where(in_jet, 0.05, 4)), np.nan)
    known = {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "label": np.where(fitted, np.where(in_jet, LV, PU), UNLABELLED),
        "charge": charge,
        "pdgId": np.where(charge != 0, charge * rng.choice([211, -13], total, p=[0.98, 0.02]), 22),
        "dz": dz,
        "dxy": dz * rng.normal(0, 0.1, total),
        "fromPV": np.where(charge != 0, np.where(fitted, 3 * in_jet, 1 + in_jet), -1),
        "pvAssocQuality": np.where(charge != 0, np.where(fitted, 7, rng.choice([1, 5], total)), -1),
    }
    known["pdgId"][(charge == 0) & (rng.random(total) < 0.4)] = 130
    known["label"][(charge == 0) & (rng.random(total) < 0.05)] = LV
    particles = {
        name: known.get(name, rng.random(total)).astype(np.int64 if name in WHOLE_NUMBERS else np.float32)
        for name in ("pt", "eta", "phi", "label", "charge", *model.columns)
    }
    if model.version_1:
        particles |= version_1.reference_inputs(particles["label"])
    return particles | {"counts": np.array(_COUNTS, np.int64), "tracker_eta": np.full(len(_COUNTS), 2.5, np.float32)}


def outputs(model: Model) -> list[str]:
    return ["weights", "met_weights"] if model.has_met_weights else ["weights"]


def weights(model: Model, given: dict[str, Array]) -> dict[str, Array]:
    """What the package itself makes of these `inputs`, by the names of the `outputs`."""
    particles = dict(given)
    offsets = np.cumsum([0, *particles.pop("counts")])
    tracker_eta = particles.pop("tracker_eta")
    live = given["pt"] > 0
    label = np.where(live & (given["charge"] != 0), given["label"], UNLABELLED).astype(np.int8)
    batch = inference.make_batch(particles | {"label": label}, offsets, tracker_eta)
    return dict(zip(outputs(model), inference.predict(model, batch, torch.device("cpu")), strict=False))
