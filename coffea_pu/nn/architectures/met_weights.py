"""The default network's second weight, for MET."""

import math

import torch
from torch import Tensor, nn

from coffea_pu.nn.checks import is_empty
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.network import perceptron
from coffea_pu.nn.radial_sums import CHANNELS, SCALES, RadialSums
from coffea_pu.nn.search import Search


class MetWeights(nn.Module):
    """A factor from 0 to 3 on the weight w for jets. Soft tracks can then stand in for neutrals that are lost.

    With A and r as in `Cascade`:

        g_i = ramp(w_i pT_i; gate)                          only the particles with g_i > 0 take part
        y_i = [features_i, w_i, is_lv_i, A[g t]_i]          among them, to `radius`
        z_i = perceptron(relu(W y_i + V r_i))
        weight for MET = w_i (1 + g_i a_i (3 σ(z_i − ln 2) − 1))

    The room a_i = 1 / (1 + (pT_i / soft_pt)²) leaves a hard particle its momentum. A kept lepton has none.

    | Channel of t | Counts                                          |
    |--------------|-------------------------------------------------|
    | 0, 1         | pT and number of LV tracks                      |
    | 2, 3, 4      | w pT of photons, loose tracks and other neutrals |
    | 5            | w of the unlabelled                             |
    | 6, 7         | w (1 − w) pT, and w pT²                         |
    """

    def __init__(
        self, features: int, ring_width: int, radius: float, widths: list[int], gate: list[float], soft_pt: float
    ) -> None:
        super().__init__()
        self.gate = [float(edge) for edge in gate]
        self.soft_pt = float(soft_pt)
        self.search = Search([radius])
        self.sums = RadialSums()
        self.of_ring = nn.Linear(ring_width, widths[0])
        self.first = nn.Linear(features + 2 + SCALES * CHANNELS, widths[0], bias=False)
        self.output = perceptron(widths[0], widths[1], 1)
        for parameter in self.output[-1].parameters():  # so that both weights are equal until it is trained
            nn.init.zeros_(parameter)

    @torch.jit.export
    def room(self, pt: Tensor, kept_lepton: Tensor) -> Tensor:
        return (~kept_lepton).float() / (1 + (pt / self.soft_pt).square())

    def forward(
        self, batch: Batch, features: list[Tensor], rings: Tensor, ring: Tensor, weights: Tensor, room: Tensor
    ) -> Tensor:
        pt = batch.pt.clamp(max=1e4)
        gate = ((weights * pt - self.gate[0]) / (self.gate[1] - self.gate[0])).clamp(0, 1)
        kept = torch.nonzero(gate).squeeze(1)
        if is_empty(kept):
            return weights
        pt, gate, w, room = [values.index_select(0, kept) for values in [pt, gate, weights, room]]
        features = [values.index_select(0, kept) for values in features]
        lv = (batch.label.index_select(0, kept) == 1).float()
        photon, loose = features[1], features[2]
        other = (1 - lv - photon - loose).clamp(min=0)
        kept_pt = w * pt
        table = [lv * pt, lv, photon * kept_pt, loose * kept_pt, other * kept_pt, (1 - lv) * w]
        table += [(1 - w) * kept_pt, kept_pt * pt]

        eta, phi, event = [column.index_select(0, kept) for column in [batch.eta, batch.phi, batch.event]]
        everyone = torch.arange(w.shape[0], dtype=torch.int32, device=w.device)
        graph = self.search.among(
            eta, phi, event, batch.tracker_eta.shape[0], torch.zeros_like(w, dtype=torch.int8), everyone
        )
        sums = self.sums((torch.stack(table) * gate).t(), torch.full_like(w, 1 / self.search.radii[0]), graph)
        inputs = torch.cat([torch.stack(features + [w, lv]).t(), (sums + 1).log()], 1)  # noqa: RUF005
        hidden = self.first(inputs) + self.of_ring(rings).index_select(0, ring.index_select(0, kept))
        z = self.output(hidden.relu()).squeeze(1)
        return weights.index_copy(0, kept, w * (1 + gate * room * (3 * (z - math.log(2)).sigmoid() - 1)))
