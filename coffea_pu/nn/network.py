"""What every architecture provides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from coffea_pu.kernels.neighbours import MAX_PAIRS
from coffea_pu.nn.checks import is_empty
from coffea_pu.nn.features import FEATURES, Features
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.search import Search
from coffea_pu.record.labels import LV, PU, UNLABELLED

_IN_EVERY_BATCH = ("pt", "eta", "phi", "label")


class Stages(NamedTuple):
    """What the objectives read of each query."""

    first: Tensor
    """The logit after a first, cheap round; in a network without one, the final logit."""
    logits: Tensor
    weights: Tensor


class Network(nn.Module):
    """The base of an architecture. A subclass gives `forward`: the logits of the queried particles.

    Args:
        features: The names of its features. `self.features(batch)` gives their values, one tensor each.
        radii: How far a source of each tier reaches in `self.search(batch, tier, targets)`.

    Attributes:
        objectives: The ways in which `train` can teach it: any of `masking`, `origin`, `decays`, `mixing`, `balance`
            and `flow`.
        max_pairs: The most pairs of nearby particles in an event that it takes.

    Example:
        >>> class Linear(pu.extend.Network):
        ...     def __init__(self, features):
        ...         super().__init__(features)
        ...         self.output = torch.nn.Linear(len(features), 1)
        ...     def forward(self, batch: pu.extend.Batch, queries: torch.Tensor) -> torch.Tensor:
        ...         return self.output(torch.stack(self.features(batch), 1)[queries])[:, 0]
        >>> Linear(["log_pt", "is_photon"]).columns
        ['pdgId']
    """

    # TorchScript sees a module's constants, but not Python's globals.
    __constants__ = ("PU", "LV", "UNLABELLED")
    PU, LV, UNLABELLED = PU, LV, UNLABELLED
    max_pairs = MAX_PAIRS
    objectives: tuple[str, ...] = ("masking", "origin")
    has_met_weights = False

    def __init__(self, features: Sequence[str], radii: Sequence[float] = (0.4,)) -> None:
        super().__init__()
        self.features, self.search = Features(features), Search(radii, self.max_pairs)
        read = {column for name in features for column in FEATURES[name].columns}
        self.columns = sorted(read.difference(_IN_EVERY_BATCH))
        """What it needs in `batch.columns`."""

    def forward(self, batch: Batch, queries: Tensor) -> Tensor:
        """The log odds that each of the particles at `queries` comes from the leading vertex."""
        raise NotImplementedError

    def edges(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """PyTorch Geometric's `edge_index` and `edge_attr`, between all particles within `radii[0]` of each other.

        An edge's attributes are Δη, Δφ and ΔR from its target to its source.
        """
        live = batch.pt > 0
        graph = self.search(batch, live.to(torch.int8) - 1, torch.nonzero(live).squeeze(1).int())
        source, target = graph.source.long(), graph.targets.long()[graph.target.long()]
        d_phi = (batch.phi[source] - batch.phi[target] + math.pi) % (2 * math.pi) - math.pi
        return torch.stack([source, target]), torch.stack(
            [batch.eta[source] - batch.eta[target], d_phi, graph.delta_r], 1
        )

    def stages(self, batch: Batch, queries: Tensor) -> Stages:
        logits = self.forward(batch, queries)
        return Stages(logits, logits, logits.sigmoid())

    @torch.jit.export
    def weights(self, batch: Batch, queries: Tensor) -> Tensor:
        return torch.sigmoid(self.forward(batch, queries))

    @torch.jit.export
    def relabelled(self, batch: Batch) -> Batch:
        """With the labels as the network takes them. It weighs the particles that are unlabelled then."""
        return batch

    @torch.jit.export
    def for_met(self, batch: Batch, weights: Tensor) -> Tensor:
        """Every particle's weight for MET, from the relabelled batch and every particle's weight for jets."""
        return weights

    @torch.jit.export
    def both_weights(self, batch: Batch) -> Tensor:
        """Every particle's weight for jets, and in a second row for MET."""
        batch = self.relabelled(batch)
        weights = (batch.label == self.LV).float()
        queries = torch.nonzero((batch.label == self.UNLABELLED) & (batch.pt > 0)).squeeze(1)
        if not is_empty(queries):
            weights = weights.scatter(0, queries, self.weights(batch, queries.int()))
        return torch.stack([weights, self.for_met(batch, weights)])


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with ReLU between them."""
    layers: list[nn.Module] = []
    for index in range(1, len(widths)):
        layers += [nn.Linear(widths[index - 1], widths[index]), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
