"""CMS's DeepMET, from its trained graphs: the rival for MET. It teaches no model of this package.

The inputs are those of CMSSW's `DeepMETProducer`. A perceptron gives (a, bx, by) for each particle, and the MET is one
linear layer of Σ (a − 1) · (bx, by, px, py), in units of 50 GeV.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.util.tensor_util import make_ndarray
from torch import Tensor

import coffea_pu as pu
from coffea_pu.record.particles import Array, is_lepton

RESOLUTION = "DeepMET, resolution 2018"
RESPONSE = "DeepMET, response 2018"
GRAPHS = {
    RESOLUTION: "deepmet_resolution_2018.graphdef",
    RESPONSE: "deepmet_response_2018.graphdef",
    "DeepMET, response 2016": "deepmet_response_2016.graphdef",
}
_UNIT = 50.0  # GeV
_ROWS = 4500
_PDG_IDS = np.array([-211, -13, -11, 0, 1, 2, 11, 13, 22, 130, 211])
_CATEGORIES = (3, len(_PDG_IDS), 4)  # of charge, pdgId and fromPV
_EPSILON = 1e-3  # of the batch normalisation
_BLOCK = 2048  # particles, so that a layer stays in the cache
_NEAR_DZ = 0.1  # cm
_TYPICAL_PILEUP_DZ = 4.0  # cm


def with_from_pv(events: pu.Events) -> pu.Events:
    """With an estimate of `fromPV` where the file lacks it, as stock PFNano does. The rivals need it."""
    flat, known = events.flat, events.flat.further
    if "fromPV" in known:
        return events
    near = np.where(np.isnan(known["dz"]), known["puppiWeight"] > 0.99, np.abs(known["dz"]) < _NEAR_DZ)
    cases = [flat.charge == 0, events.label == pu.LV, events.label == pu.PU, near | is_lepton(flat.pdg_id)]
    return replace(events, flat=flat.with_columns(fromPV=np.select(cases, [-1, 3, 0, 2], 1).astype(np.int16)))


@dataclass(frozen=True)
class Inputs:
    """What all the graphs read of some events."""

    events: pu.Events
    features: Tensor
    """Per particle: dxy, dz, η, mass, pT, PUPPI's weight, px and py."""
    category: Tensor
    """Per particle: one number for its charge, `pdgId` and `fromPV`."""

    @classmethod
    def of(cls, events: pu.Events, puppi: Array | None = None) -> Self:
        """By default PUPPI's weights are recomputed with tune v11, on which DeepMET was trained."""
        puppi = events.flat_weights(pu.Puppi.cms_v11()(events)) if puppi is None else puppi
        flat = with_from_pv(events).flat
        known = flat.further
        from_pv = np.where(known["fromPV"] < 0, 3, known["fromPV"])  # CMS puts the neutrals at the LV
        dz = np.where(np.isnan(known["dz"]), _TYPICAL_PILEUP_DZ * (from_pv < 2), known["dz"])
        px, py = (component / _UNIT for component in flat.transverse)
        columns = [np.nan_to_num(known["dxy"]), dz, flat.eta, flat.mass, flat.pt / _UNIT, puppi, px, py]
        category = np.ravel_multi_index((flat.charge + 1, np.searchsorted(_PDG_IDS, flat.pdg_id), from_pv), _CATEGORIES)
        return cls(events, torch.from_numpy(np.stack(columns, 1, dtype=np.float32)), torch.from_numpy(category))


@dataclass(frozen=True)
class DeepMET:
    """One graph, with its embeddings and batch normalisations folded into the dense layers."""

    first_kernel: Tensor
    first_bias: Tensor
    """A row for each category."""
    layers: list[tuple[Tensor, Tensor]]
    output: tuple[Array, Array]

    @classmethod
    def load(cls, path: Path) -> Self:
        nodes = GraphDef.FromString(path.read_bytes()).node
        stored = {
            node.name: torch.tensor(make_ndarray(node.attr["value"].tensor))
            for node in nodes
            if node.op == "Const" and node.name.count("/") == 1
        }
        indices = np.unravel_index(np.arange(np.prod(_CATEGORIES)), _CATEGORIES)
        embedded = torch.cat([stored[f"embedding{k}/embeddings"][index] for k, index in enumerate(indices)], 1)
        of_features, of_embedded = stored["dense_1/kernel"].tensor_split([-embedded.shape[1]])
        layers = []
        for k in (1, 2, 3):
            norm = f"batch_normalization_{k}"
            scale = stored[f"{norm}/gamma"] / (stored[f"{norm}/moving_variance"] + _EPSILON).sqrt()
            shift = stored[f"{norm}/beta"] - scale * stored[f"{norm}/moving_mean"]
            kernel, bias = stored[f"dense_{k + 1}/kernel"], stored[f"dense_{k + 1}/bias"]
            layers.append((scale[:, None] * kernel, bias + shift @ kernel))
        output = (stored["output/kernel"].numpy(), stored["output/bias"].numpy())
        return cls(of_features, stored["dense_1/bias"] + embedded @ of_embedded, layers, output)

    def _terms(self, features: Tensor, category: Tensor) -> Tensor:
        """Each particle's share of the sum."""
        hidden = self.first_bias.index_select(0, category).addmm_(features, self.first_kernel)
        for kernel, bias in self.layers:
            hidden = torch.addmm(bias, hidden.tanh_(), kernel)
        return (hidden[:, :1] - 1) * torch.cat([hidden[:, 1:], features[:, -2:]], 1)

    def met(self, inputs: Inputs) -> Array:
        """As rows of (px, py). CMSSW pads an event to 4,500 rows, which count, and cuts it there; here none is cut."""
        flat = inputs.events.flat
        blocks = zip(inputs.features.split(_BLOCK), inputs.category.split(_BLOCK), strict=True)
        terms = torch.cat([self._terms(*block) for block in blocks]).numpy()
        padding = self._terms(torch.zeros(1, inputs.features.shape[1]), torch.zeros(1, dtype=torch.long)).numpy()
        sums = np.stack([flat.total(column) for column in terms.T], 1)
        sums += np.maximum(_ROWS - flat.counts, 0)[:, None] * padding
        kernel, bias = self.output
        return _UNIT * (sums @ kernel + bias)


def load_all(folder: Path) -> Mapping[str, DeepMET]:
    return {name: DeepMET.load(folder / file) for name, file in GRAPHS.items()}
