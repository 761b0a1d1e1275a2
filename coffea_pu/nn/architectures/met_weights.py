"""The default network's second weight, for MET."""

import math
from typing import Final, NamedTuple

import torch
from torch import Tensor, nn

from coffea_pu.nn.graph import Batch, offsets_of, run_sums
from coffea_pu.nn.network import perceptron
from coffea_pu.nn.radial_sums import CHANNELS, SCALES, RadialSums
from coffea_pu.nn.search import Search, occupancy


class MetInputs(NamedTuple):
    """What `MetWeights` reads of the particles that take part. No parameter of its own enters them."""

    kept: Tensor
    """Their places in the batch."""
    y: Tensor
    rings: Tensor
    ring: Tensor
    """Each one's row of `rings`."""
    room: Tensor
    """g a"""


class MetWeights(nn.Module):
    """A factor from 0 to 3 on the weight w for jets. Tracks can then stand in for neutrals that are lost in the noise.

    With A and r as in `Cascade`:

        g_i = ramp(w_i pT_i; gate)                                  only the particles with g_i > 0 take part
        y_i = [features_i, w_i, is_lv_i, ln(1 + Σ g t), A[g t]_i]    Σ over the event, and A to `radius`
        z_i = perceptron(relu(W (y_i − centre) / spread + V r_i / 3))
        weight for MET = w_i (1 + g_i a_i (3 σ(z_i − ln 2) − 1))

    The room a_i = 1 / (1 + (pT_i / soft_pt)²) leaves a hard particle its momentum. A kept lepton has none.

    | Channel of t | Counts                                           |
    |--------------|--------------------------------------------------|
    | 0, 1         | pT and number of LV tracks                       |
    | 2, 3, 4      | w pT of photons, loose tracks and other neutrals |
    | 5            | w of the unlabelled                              |
    | 6, 7         | w (1 − w) pT and w (1 − w) pT², the noise         |
    """

    RING_SCALE: Final[float] = 1 / 3
    centre: Tensor
    spread: Tensor

    def __init__(
        self, features: int, ring_width: int, radius: float, widths: list[int], gate: list[float], soft_pt: float
    ) -> None:
        super().__init__()
        self.gate = [float(edge) for edge in gate]
        self.soft_pt = float(soft_pt)
        self.search = Search([radius])
        self.sums = RadialSums()
        inputs = features + 2 + (1 + SCALES) * CHANNELS
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.of_ring = nn.Linear(ring_width, widths[0], bias=False)
        self.first = nn.Linear(inputs, widths[0])
        self.output = perceptron(widths[0], widths[1], 1)
        for parameter in self.output[-1].parameters():  # so that both weights are equal until it is trained
            nn.init.zeros_(parameter)

    def standardise(self, y: Tensor) -> None:
        """Before its first training. A recoil is a weak signal, which it finds only in inputs of a like size."""
        self.centre.copy_(y.mean(0))
        self.spread.copy_(y.std(0) + 0.3)

    @torch.jit.export
    def room(self, pt: Tensor, kept_lepton: Tensor) -> Tensor:
        return (~kept_lepton).float() / (1 + (pt / self.soft_pt).square())

    @torch.jit.export
    def gates(self, batch: Batch, weights: Tensor) -> Tensor:
        return ((weights * batch.pt - self.gate[0]) / (self.gate[1] - self.gate[0])).clamp(0, 1)

    @torch.jit.export
    def inputs(
        self, batch: Batch, features: list[Tensor], rings: Tensor, ring: Tensor, weights: Tensor, room: Tensor
    ) -> MetInputs:
        gate = self.gates(batch, weights)
        kept = torch.nonzero(gate).squeeze(1)
        pt, gate, w, room = [values.index_select(0, kept) for values in [batch.pt.clamp(max=1e4), gate, weights, room]]
        features = [values.index_select(0, kept) for values in features]
        lv = (batch.label.index_select(0, kept) == 1).float()
        photon, loose = features[1], features[2]
        other = (1 - lv - photon - loose).clamp(min=0)
        kept_pt = w * pt
        channels = [lv * pt, lv, photon * kept_pt, loose * kept_pt, other * kept_pt, (1 - lv) * w]
        channels += [(1 - w) * kept_pt, (1 - w) * kept_pt * pt]
        table = (torch.stack(channels) * gate).t().contiguous()

        eta, phi, event = [column.index_select(0, kept) for column in [batch.eta, batch.phi, batch.event]]
        events = batch.tracker_eta.shape[0]
        everyone = torch.arange(w.shape[0], dtype=torch.int32, device=w.device)
        graph = self.search.among(eta, phi, event, events, torch.zeros_like(w, dtype=torch.int8), everyone)
        nearby = self.sums(table, torch.full_like(w, 1 / self.search.radii[0]), graph)
        totals = run_sums(table, offsets_of(occupancy(event.long(), events))).index_select(0, event)
        y = torch.cat([torch.stack(features + [w, lv]).t(), (totals + 1).log(), (nearby + 1).log()], 1)  # noqa: RUF005
        return MetInputs(kept, y, rings, ring.index_select(0, kept), gate * room)

    def forward(self, given: MetInputs) -> Tensor:
        """The factor of each particle that takes part."""
        context = self.of_ring(given.rings * self.RING_SCALE).index_select(0, given.ring)
        z = self.output((self.first((given.y - self.centre) / self.spread) + context).relu()).squeeze(1)
        return 1 + given.room * (3 * (z - math.log(2)).sigmoid() - 1)
