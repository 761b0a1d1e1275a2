"""The default network: one round of gated messages, sparse but wide, that never sees a particle's own label."""

from typing import Final, NamedTuple

import torch
from torch import Tensor, nn

from coffea_pu.nn.graph import Batch, Graph, run_sums, segment_sum
from coffea_pu.nn.network import Network, perceptron

SOFT_PT = 0.5
"""Generator-level samples stop here, so an event's share of softer particles tells that a detector was at work."""

_FEATURES = [
    "source: ln(pT / GeV), is an LV track, is a PU track, is an unlabelled photon (pdgId 22 or 2)",
    "edge: ΔR, ln(ΔR² + 1e-4), the target's ln(pT / GeV)",
    "target: ln(pT / GeV), |η|, |η| relative to the tracker's end",
    "event, without the target: density of PU tracks above 0.5 GeV, number and pT of LV tracks, share below 0.5 GeV",
    "unlabelled target: is a photon; pT of the LV tracks around it; pT and pT² of the unlabelled particles around it",
]


class Terms(NamedTuple):
    """The log odds, as a sum. The second and third terms are zero for a labelled track."""

    track: Tensor
    """What a track in the target's place would get."""
    neutral: Tensor
    """What sets a photon or a neutral hadron apart from a track."""
    detector: Tensor
    """What tracks cannot teach: calorimeter towers, and the region beyond the tracker."""
    calorimeter: Tensor
    """Not a term: 1 in an event with a calorimeter, and 0 at generator level."""


class Context(Network):
    """LV tracks are heard from afar, other hard particles from a middle distance, and soft ones only next door.

    Each of several scalar gates, a function of source, target and distance, sums the neighbours' number and pT; a
    perceptron turns those sums into log odds. Since the target's label is in none of this, every track can teach.

    Tensors hold one column a particle or an edge, because their rows are too short for torch's kernels.
    """

    SOFT_PT: Final[float] = SOFT_PT
    PHOTON_PT: Final[float] = 20.0

    def __init__(self, radii: list[float], hard_pt: float, gates: int, width: int) -> None:
        super().__init__(radii, _FEATURES)
        self.hard_pt = float(hard_pt)
        self.gate = nn.Linear(8, gates, bias=False)
        self.heard = nn.Linear(2 * gates, width, bias=False)
        self.own = nn.Linear(8, width)
        self.hidden = nn.Linear(width, width)
        self.track = nn.Linear(width, 1)
        self.neutral_own = nn.Linear(10, 16)
        self.neutral_context = nn.Linear(width, 16, bias=False)
        self.neutral = nn.Linear(16, 1)
        # Momentum balance gives two numbers an event, which can fix only a few parameters.
        self.inside = nn.Linear(6, 4, bias=False)
        self.beyond = perceptron(13, 24, 1)
        if not self.gate.weight.is_meta:  # arithmetic on a shell for stored weights would import torch's compiler
            self._start(gates // 2)

    @torch.no_grad()
    def _start(self, half: int) -> None:
        gate = self.gate.weight.normal_(std=0.2)
        gate[:, 4] -= torch.linspace(0, 4, half).repeat(2)  # the gates start out with different reaches,
        gate[:, 6] -= 0.5
        gate[:half, 1] += 3  # and half of them deaf to all but LV tracks
        gate[:half, 4] -= 3
        self.track.bias.fill_(-3)
        for layer in (self.neutral, self.inside, self.beyond[-1]):
            for parameter in layer.parameters():
                parameter.zero_()

    @torch.jit.export
    def plan(self, batch: Batch, queries: Tensor) -> tuple[Tensor, Tensor]:
        other = (batch.label != self.LV).to(torch.int8)
        return other + other * (batch.pt < self.hard_pt) - 3 * (batch.pt == 0).to(torch.int8), queries

    @torch.jit.export
    def weigh(self, batch: Batch, queries: Tensor, log_odds: Tensor) -> Tensor:
        # No track stands in for an isolated photon, so hard photons are kept by rule.
        kept = (batch.pt.index_select(0, queries) > self.PHOTON_PT) & (batch.pdg_id.index_select(0, queries) == 22)
        return torch.sigmoid(log_odds).masked_fill(kept, 1.0)

    def forward(self, batch: Batch, graph: Graph, count: int) -> Tensor:
        terms = self.terms(batch, graph)
        total = terms.track + terms.neutral + terms.detector
        # Weights of a few percent blur a jet's mass, so they are lowered, keeping their order: w → w² / (w + 0.02).
        # A calorimeter's thresholds already remove those soft particles.
        return total - (1 - terms.calorimeter) * nn.functional.softplus(-3.9 - total)

    def terms(self, batch: Batch, graph: Graph) -> Terms:
        lv, pu = (batch.label == self.LV).float(), (batch.label == self.PU).float()
        unlabelled = 1 - lv - pu
        photon = unlabelled * ((batch.pdg_id == 22) | (batch.pdg_id == 2))
        log_pt = batch.pt.clamp(min=0.05, max=200).log_()
        own = self._own(batch, graph.targets, log_pt, lv, pu)
        heard, around = self._listen(batch, graph, [log_pt, lv, pu, photon], own[0], unlabelled)

        h = self.hidden(torch.addmm(self.own(own.t()), heard, self.heard.weight.t(), alpha=0.5).relu_()).relu_()
        track = self.track(h).squeeze(1)
        # The two corrections read the tracks' opinion, and do not train it.
        kind = torch.cat([own, torch.stack([photon.index_select(0, graph.targets), track.detach().clamp(-6, 6) / 3])])
        h = torch.addmm(self.neutral_own(kind.t()), h.detach(), self.neutral_context.weight.t()).relu_()
        neutral = self.neutral(h).squeeze(1)
        detector = self._detector(kind, around, (track + neutral).detach())
        asked = unlabelled.index_select(0, graph.targets)
        return Terms(track, neutral * asked, detector * asked, own[7])

    def _own(self, batch: Batch, targets: Tensor, log_pt: Tensor, lv: Tensor, pu: Tensor) -> Tensor:
        """The target's and its event's features. The constants only bring each near the range of −1 to 1."""
        pt, event = batch.pt, batch.event.index_select(0, targets)
        live = pt.sign()
        soft = live * (pt < self.SOFT_PT)
        # Whole numbers add exactly, so that taking the target out of a total leaves no trace of its label.
        counted = [pu - pu * soft, lv, (lv * pt.clamp(max=1000) * 4).round_(), soft, live]
        totals = [
            run_sums(values, batch.offsets).index_select(0, event) - values.index_select(0, targets)
            for values in counted
        ]
        tracker, eta = batch.tracker_eta.index_select(0, event), batch.eta.index_select(0, targets).abs_()
        beyond = eta - tracker
        return torch.stack(
            [
                log_pt.index_select(0, targets),
                eta.clamp(max=5) / 2 - 1,
                beyond.clamp(-0.8, 0.4) + 0.4,
                beyond.clamp(0, 2.5),
                (totals[0] / tracker + 1).log_() / 2 - 2.5,
                (totals[1] + 5).log_() - 4,
                (totals[2] / 4 + 10).clamp(max=1000).log_() - 5,
                (20 * totals[3] / (totals[4] + 1)).clamp(max=1),
            ]
        )

    def _listen(
        self, batch: Batch, graph: Graph, sources: list[Tensor], own_log_pt: Tensor, unlabelled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logarithms of each gate's sums, one row a target; and those of three plain sums, one column a target."""
        delta_r = graph.delta_r
        squared = delta_r * delta_r
        log_pt, lv, pu, photon = [values.index_select(0, graph.source) for values in sources]
        pt = batch.pt.index_select(0, graph.source)
        target = own_log_pt.index_select(0, graph.target)
        edges = torch.stack([log_pt, lv, pu, photon, torch.ones_like(pt), 4 * delta_r, (squared + 1e-4).log_(), target])
        gates = self.gate(edges.t()).sigmoid_()

        # A neighbour fades out towards its reach, so that no weight jumps when rounding moves one across it.
        far, middle, near = [1 / (radius * radius) for radius in self.radii]
        inverse_area = ((pt < self.hard_pt) * (near - middle) + (middle - far)) * (1 - lv) + far
        fade = (2 - 2 * squared * inverse_area).clamp(0, 1)
        faded_pt = fade * pt
        rows = torch.arange(pt.shape[0], dtype=graph.offsets.dtype, device=pt.device)
        heard = torch.cat([segment_sum(gates, graph.offsets, rows, weights) for weights in [fade, faded_pt]], 1)
        plain = segment_sum(
            torch.stack([sources[1], unlabelled, unlabelled * batch.pt], 1), graph.offsets, graph.source, faded_pt
        )
        return (heard + 0.1).log_(), (plain + 3).log_().t()

    def _detector(self, kind: Tensor, around: Tensor, log_odds: Tensor) -> Tensor:
        log_pt, eta, beyond, density, calorimeter, photon = kind[0], kind[1], kind[3], kind[4], kind[7], kind[8]
        density = 2 * density.clamp(min=-1)
        likely = log_odds.clamp(-4, 4) / 3 + 0.5
        shapes = [torch.ones_like(eta), likely, log_pt.clamp(-1, 3) / 2, eta, density, density * log_odds.sigmoid()]
        # One linear form each for photons and hadrons, with a calorimeter and without.
        forms = self.inside.weight @ torch.stack(shapes)
        inside = torch.lerp(torch.lerp(forms[0], forms[1], photon), torch.lerp(forms[2], forms[3], photon), calorimeter)
        # Two cases are too rare to fit. Very hard towers are real. Hadrons of tens of GeV with nothing around them
        # are not jets, which always have company, but a calorimeter's fluctuations.
        alone = (log_pt - torch.logaddexp(around[0], around[1]) - 0.5).clamp(0, 1) * (1 - photon) * calorimeter
        inside = inside * (4.2 - log_pt).clamp(0, 1) - 7 * alone * (5.2 - log_pt).clamp(0, 1)
        forward = torch.nonzero(beyond).squeeze(1)
        features = torch.cat([kind.index_select(1, forward), around.index_select(1, forward) - 2]).t()
        # Beyond the tracker the tracks' opinion is only one input among others, and the default is pileup.
        free = self.beyond(features).squeeze(1) + 1.5 * features[:, 0] - 5
        return inside.index_copy(0, forward, free - log_odds.index_select(0, forward))
