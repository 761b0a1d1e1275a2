"""The default network: one round of gated messages, sparse but wide, that never sees a particle's own label."""

from typing import Final

import torch
from torch import Tensor, nn

from coffea_pu.nn.graph import Batch, Graph, segment_sum
from coffea_pu.nn.network import Network, perceptron

_FEATURES = [
    "source: ln(pT / GeV), is an LV track, is a PU track, is an unlabelled photon (pdgId 22 or 2)",
    "edge: ΔR, ln(ΔR² + 1e-4), the target's ln(pT / GeV)",
    "target: ln(pT / GeV), |η|, |η| relative to the tracker's end",
    "event, without the target: density of PU tracks above 0.5 GeV, number and pT of LV tracks, share of soft particles",
    "unlabelled target: is a photon",
]


class Context(Network):
    """LV tracks are heard from afar, other hard particles from a middle distance, and soft ones only next door.

    Each of several scalar gates, a function of source, target and distance, sums the neighbours' number and pT; a
    perceptron turns those sums into log odds. Since the target's label is in none of this, every track can teach.
    What neutrals do differently from tracks is a separate, small term, which only momentum balance or truth trains.
    """

    SOFT_PT: Final[float] = 0.5

    def __init__(self, radii: list[float], hard_pt: float, gates: int, width: int) -> None:
        super().__init__(radii, _FEATURES, leave_one_out=True)
        self.hard_pt = float(hard_pt)
        self.gate = nn.Linear(8, gates, bias=False)
        self.heard = nn.Linear(2 * gates, width, bias=False)
        self.own = nn.Linear(8, width)
        self.hidden = nn.Linear(width, width)
        self.track = nn.Linear(width, 1)
        self.neutral = perceptron(10, 16, 1)
        self.neutral_context = nn.Linear(width, 16, bias=False)
        with torch.no_grad():
            self.gate.weight.normal_(std=0.2)
            self.gate.weight[: gates // 2, 1] += 3  # half of the gates start out listening to LV tracks,
            self.gate.weight[: gates // 2, 4] -= 3
            self.gate.weight[:, 6] -= 0.5  # and all of them to what is near
            self.gate.weight[:, 4] -= torch.linspace(0, 4, gates // 2).repeat(2)
            self.track.bias.fill_(-3)
            self.neutral_context.weight.mul_(0.3)
            for parameter in self.neutral[2].parameters():
                parameter.zero_()

    @torch.jit.export
    def plan(self, batch: Batch, queries: Tensor) -> tuple[Tensor, Tensor]:
        other = (batch.label != self.LV).to(torch.int8)
        return other + other * (batch.pt < self.hard_pt) - 3 * (batch.pt == 0).to(torch.int8), queries

    def forward(self, batch: Batch, graph: Graph, count: int) -> Tensor:
        as_track, shift = self.terms(batch, graph)
        return as_track + shift

    def terms(self, batch: Batch, graph: Graph) -> tuple[Tensor, Tensor]:
        """The log odds that a track in the target's place would have, and what an unlabelled particle adds to them."""
        pt, targets = batch.pt, graph.targets
        log_pt = pt.clamp(min=0.05, max=200).log()
        lv, pu = (batch.label == self.LV).to(pt.dtype), (batch.label == self.PU).to(pt.dtype)
        photon = (1 - lv - pu) * ((batch.pdg_id == 22) | (batch.pdg_id == 2))
        own_log_pt = log_pt.index_select(0, targets)
        reach = torch.tensor(self.radii, device=pt.device).index_select(
            0, self.plan(batch, targets)[0].clamp(min=0).int()
        )

        delta_r = graph.geometry[:, 2].contiguous()
        squared = delta_r * delta_r
        edges = torch.stack(
            [column.index_select(0, graph.source) for column in [log_pt, lv, pu, photon]]
            + [torch.ones_like(delta_r), 4 * delta_r, (squared + 1e-4).log(), own_log_pt.index_select(0, graph.target)]
        )
        gates = self.gate(edges.t()).sigmoid_()
        # A neighbour fades out towards its reach, so that no weight jumps when rounding moves one across it.
        fade = (2 - 2 * squared / (reach * reach).index_select(0, graph.source)).clamp(max=1)
        sums = [
            segment_sum(gates, graph.offsets, None, weights)
            for weights in [fade, fade * pt.index_select(0, graph.source)]
        ]
        heard = (torch.cat(sums, 1) + 0.1).log()

        soft = (pt < self.SOFT_PT).to(pt.dtype)
        live = (pt > 0).to(pt.dtype)
        counted = torch.stack([pu - pu * soft, lv, lv * pt, soft * live, live], 1).double()
        event = batch.event.index_select(0, targets)
        totals = (
            (segment_sum(counted, batch.offsets).index_select(0, event) - counted.index_select(0, targets)).float().t()
        )
        tracker, eta = batch.tracker_eta.index_select(0, event), batch.eta.index_select(0, targets).abs()
        own = torch.stack(
            [
                own_log_pt,
                eta / 2 - 1,
                (eta - tracker).clamp(-0.8, 0.4) + 0.4,
                (eta - tracker).clamp(0, 2.5),
                (totals[0] / tracker + 1).log() / 2 - 2.5,
                (totals[1] + 5).log() - 4,
                (totals[2].clamp(0, 1000) + 10).log() - 5,
                (20 * totals[3] / (totals[4] + 1)).clamp(max=1),
            ],
            1,
        )
        h = self.hidden((self.heard(heard) * 0.5 + self.own(own)).relu_()).relu_()
        as_track = self.track(h)
        kind = torch.cat([own, photon.index_select(0, targets).unsqueeze(1), as_track.detach().clamp(-6, 6) / 3], 1)
        shift = self.neutral[2]((self.neutral[0](kind) + self.neutral_context(h.detach())).relu_())
        return as_track.squeeze(1), shift.squeeze(1) * (1 - lv - pu).index_select(0, targets)
