"""The default network: a cheap round of messages for every particle, and deeper gated rounds for those it passes."""

from typing import Any

import torch
from torch import Tensor, nn

from coffea_pu.nn.architectures.met_weights import MetInputs, MetWeights
from coffea_pu.nn.checks import is_empty
from coffea_pu.nn.graph import Batch, Graph
from coffea_pu.nn.network import Network, Stages
from coffea_pu.nn.radial_sums import CHANNELS, SCALES, RadialSums
from coffea_pu.nn.rings import Rings
from coffea_pu.nn.search import Search

_NEEDED = ["bounded_log_pt", "is_photon", "is_loose", "dz_closeness"]
_SUMS = SCALES * CHANNELS


class Cascade(Network):
    """A gated graph network. With A[t]_i = ln(1 + Σ_j K(ΔR_ij) ⊗ t_j), for the four kernels K of `RadialSums`:

        x_i = [features_i, A[t]_i]            t_j: eight fixed channels; LV tracks reach radii[0], others radii[1]
        h_i = relu(W₂ relu(W₁ x_i + r_i))     r_i, r'_i: what `Rings` says of the detector and the pileup at |η_i|
        z_i = u · h_i − 2
        g_i = ramp(σ(z_i) pT_i; gate)         0 below gate[0], and 1 above gate[1]

    Only the particles with g_i > 0 go on. They start from s_i = relu(W₃ [x_i, h_i] + r'_i), and in each round

        m_i = A[g σ(z) σ(G s) pT]_i           gated messages among them, to radii[2]
        s_i ← s_i + relu(U [s_i, m_i])
        z_i ← z_i + g_i v · s_i

    With p = σ(z), the weight is f + (1 − f) p ramp(p √pT; negligible): exactly 0 where it would be negligible, and at
    least the floor f, which rises smoothly from 0 to 1 over the range `floor` of pT.

    | Channel of t | Counts                                     |
    |--------------|--------------------------------------------|
    | 0, 1         | pT and number of LV tracks                 |
    | 2            | pT of PU tracks                            |
    | 3            | pT of loose tracks, times `dz_closeness`   |
    | 4, 5         | pT of photons, and of the other unlabelled |
    | 6, 7         | number and pT² of the unlabelled           |

    `features` starts with `bounded_log_pt`, `is_photon`, `is_loose` and `dz_closeness`, and may go on with any others.

    A track of another vertex within `doubt` cm of the leading one is weighed as a loose track is, since vertices split.
    A lepton above `lepton_pt` counts as an LV track, as is CMS's convention. `met` has the settings of `MetWeights`.
    Each of these three can be left out.
    """

    objectives = ("decays", "mixing", "balance", "flow")

    def __init__(
        self,
        features: list[str],
        radii: list[float],
        widths: list[int],
        rounds: int,
        gate: list[float],
        negligible: list[float],
        floor: list[float],
        doubt: float = 0.0,
        lepton_pt: float = 0.0,
        met: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(features, radii[:2])
        if features[: len(_NEEDED)] != _NEEDED or not 0 < rounds < 100:
            raise ValueError(f"the features must start with {_NEEDED}, and the rounds number 1 to 99")
        (narrow, wide), inputs = widths, len(features) + _SUMS
        self.gate, self.negligible, self.floor = (
            [float(edge) for edge in edges] for edges in (gate, negligible, floor)
        )
        self.sums, self.search_passed = RadialSums(), Search(radii[2:])
        self.rings = Rings(wide, narrow + wide)
        self.first, self.second = nn.Linear(inputs, narrow, bias=False), nn.Linear(narrow, narrow)
        self.output = nn.Linear(narrow, 1)
        self.widen = nn.Linear(inputs + narrow, wide, bias=False)
        self.rounds = nn.ModuleList(Round(wide) for _ in range(rounds))
        self.doubt = float(doubt)
        self.lepton_pt = float(lepton_pt)
        self.met = None if met is None else MetWeights(len(features), narrow + wide, **met)
        self.has_met_weights = met is not None
        self.columns = sorted({*self.columns, *["pdgId"] * bool(lepton_pt)})

    @torch.jit.export
    def kept_leptons(self, batch: Batch) -> Tensor:
        if self.lepton_pt == 0:
            return torch.zeros_like(batch.label, dtype=torch.bool)
        pdg_id = batch.columns["pdgId"].abs()
        return ((pdg_id == 11) | (pdg_id == 13)) & (batch.pt > self.lepton_pt) & (batch.columns["charge"] != 0)

    @torch.jit.export
    def relabelled(self, batch: Batch) -> Batch:
        doubted = (batch.label == self.PU) & (batch.columns["dz"].abs() < self.doubt)
        label = batch.label.masked_fill(doubted, self.UNLABELLED).masked_fill(self.kept_leptons(batch), self.LV)
        columns = batch.columns.copy()
        columns["fitLabel"] = batch.label
        return Batch(batch.pt, batch.eta, batch.phi, label, columns, batch.event, batch.offsets, batch.tracker_eta)

    @torch.jit.export
    def for_met(self, batch: Batch, weights: Tensor) -> Tensor:
        if self.met is not None:  # noqa: SIM102 (TorchScript compiles only the branch that applies)
            if not is_empty(torch.nonzero(self.met.gates(batch, weights))):
                given = self.met_inputs(batch, weights)
                return weights.index_copy(0, given.kept, weights.index_select(0, given.kept) * self.met(given))
        return weights

    def met_inputs(self, batch: Batch, weights: Tensor) -> MetInputs:
        assert self.met is not None
        features = self.features(batch)
        rings, ring = self._rings(batch, features)
        room = self.met.room(batch.pt, self.kept_leptons(batch))
        return self.met.inputs(batch, features, rings.detach(), ring, weights, room)

    def _rings(self, batch: Batch, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        log_pt, photon, loose = features[:3]
        return self.rings(batch, log_pt, batch.label + (photon + 2 * loose).clamp(max=2))

    def forward(self, batch: Batch, queries: Tensor) -> Tensor:
        return self.stages(batch, queries).logits

    @torch.jit.export
    def weights(self, batch: Batch, queries: Tensor) -> Tensor:
        return self.stages(batch, queries).weights

    def stages(self, batch: Batch, queries: Tensor) -> Stages:
        features = self.features(batch)
        photon, closeness = features[1], features[3]
        pt, lv, pu = batch.pt.clamp(max=1e4), (batch.label == self.LV).float(), (batch.label == self.PU).float()
        unlabelled = 1 - lv - pu
        free_pt = unlabelled * pt
        table = [lv * pt, lv, pu * pt, closeness * pt, photon * pt, free_pt - photon * pt, unlabelled, free_pt * pt]
        far, near = self.search.radii
        graph = self.search(batch, (pt.sign() * (2 - lv) - 1).to(torch.int8), queries)
        sums = self.sums(torch.stack(table).t(), 1 / near + (1 / far - 1 / near) * lv, graph).add_(1).log_()
        x = [torch.stack([values.index_select(0, queries) for values in features]).t(), sums]

        rings, ring = self._rings(batch, features)
        ring, narrow = ring.index_select(0, queries), self.second.in_features
        h = add_linear(rings[:, :narrow].contiguous().index_select(0, ring), x, self.first.weight).relu_()
        h = self.second(h).relu_()
        first = torch.mv(h, self.output.weight[0]) + self.output.bias - 2
        pt = pt.index_select(0, queries)
        gate = ramp(first.sigmoid() * pt, self.gate)

        passed = torch.nonzero(gate).squeeze(1)
        s = rings[:, narrow:].contiguous().index_select(0, ring.index_select(0, passed))
        s = add_linear(s, [part.index_select(0, passed) for part in [x[0], x[1], h]], self.widen.weight)
        z, gate, passed_pt = [values.index_select(0, passed) for values in [first, gate, pt]]
        z = self._deeper(batch, queries.index_select(0, passed), s.relu_(), z, gate, passed_pt)
        logits = first.index_copy(0, passed, z)

        probability, rise = logits.sigmoid(), ramp(pt, self.floor)
        weights, floor = probability * ramp(probability * pt.sqrt(), self.negligible), rise * rise * (3 - 2 * rise)
        return Stages(first, logits, (floor + (1 - floor) * weights).clamp(max=1))

    def _deeper(self, batch: Batch, particles: Tensor, s: Tensor, z: Tensor, gate: Tensor, pt: Tensor) -> Tensor:
        eta, phi, event = [column.index_select(0, particles) for column in [batch.eta, batch.phi, batch.event]]
        everyone = torch.arange(z.shape[0], dtype=torch.int32, device=z.device)
        tier = torch.zeros_like(z, dtype=torch.int8)
        graph = self.search_passed.among(eta, phi, event, batch.tracker_eta.shape[0], tier, everyone)
        inverse_reach = torch.full_like(z, 1 / self.search_passed.radii[0])
        for layer in self.rounds:
            s, step = layer(s, gate * z.sigmoid() * pt, inverse_reach, graph)
            z = z + gate * step
        return z


class Round(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.update = nn.Linear(width, CHANNELS), nn.Linear(width + _SUMS, width)
        self.sums, self.output = RadialSums(), nn.Linear(width, 1, bias=False)

    def forward(self, s: Tensor, weighted_pt: Tensor, inverse_reach: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        messages = self.sums(self.gate(s).sigmoid() * weighted_pt.unsqueeze(1), inverse_reach, graph)
        update = self.update.bias.repeat(s.shape[0], 1)
        s = s + add_linear(update, [s, (messages + 1).log()], self.update.weight).relu_()
        return s, torch.mv(s, self.output.weight[0])


def add_linear(total: Tensor, parts: list[Tensor], weight: Tensor) -> Tensor:
    """Add W [parts] to `total` in place. Joining the parts would take longer than the product."""
    for part, block in zip(parts, weight.split([part.shape[1] for part in parts], 1)):  # noqa: B905
        total.addmm_(part, block.t())
    return total


def ramp(values: Tensor, edges: list[float]) -> Tensor:
    return ((values - edges[0]) / (edges[1] - edges[0])).clamp(0, 1)
