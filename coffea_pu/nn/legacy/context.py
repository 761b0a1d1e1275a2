"""The default network of model format 1. It only runs stored models, so none of its arithmetic may change."""

import torch
from torch import Tensor, nn

from coffea_pu.nn.graph import Batch, Graph, run_sums, segment_sum
from coffea_pu.nn.network import Network, perceptron


class Context(Network):
    """One round of messages: from LV tracks, from others above `hard_pt`, and from the rest, each to its radius.

    Each of several scalar gates, a function of source, target and distance, sums the neighbours' number and pT; a
    perceptron turns those sums into the logit that a track would get. Two terms correct it: for being a photon or a
    neutral hadron, and for calorimeter towers and the region beyond the tracker.

    Tensors hold one column a particle or an edge, because their rows are too short for torch's kernels.
    """

    objectives = ()
    max_pairs = 8_000_000

    def __init__(self, radii: list[float], hard_pt: float, gates: int, width: int) -> None:
        super().__init__(["bounded_log_pt", "is_lv", "is_pu", "is_photon"], radii)
        self.hard_pt = float(hard_pt)
        self.gate = nn.Linear(8, gates, bias=False)
        self.aggregated = nn.Linear(2 * gates, width, bias=False)
        self.root = nn.Linear(8, width)
        self.hidden = nn.Linear(width, width)
        self.track = nn.Linear(width, 1)
        self.neutral_root = nn.Linear(10, 16)
        self.neutral_context = nn.Linear(width, 16, bias=False)
        self.neutral = nn.Linear(16, 1)
        self.inside = nn.Linear(6, 4, bias=False)
        self.beyond = perceptron(13, 24, 1)

    @torch.jit.export
    def weights(self, batch: Batch, queries: Tensor) -> Tensor:
        hard_photon = (batch.pt.index_select(0, queries) > 20) & (batch.columns["pdgId"].index_select(0, queries) == 22)
        return torch.sigmoid(self.forward(batch, queries)).masked_fill(hard_photon, 1.0)

    def forward(self, batch: Batch, queries: Tensor) -> Tensor:
        not_lv = (batch.label != self.LV).to(torch.int8)
        tier = not_lv + not_lv * (batch.pt < self.hard_pt) - 3 * (batch.pt == 0).to(torch.int8)
        sources = self.features(batch)
        log_pt, lv, pu, photon = sources
        target = self._target_features(batch, queries, log_pt, lv, pu)
        messages, around = self._aggregate(batch, self.search(batch, tier, queries), sources, target[0])

        h = self.hidden(
            torch.addmm(self.root(target.t()), messages, self.aggregated.weight.t(), alpha=0.5).relu_()
        ).relu_()
        track = self.track(h).squeeze(1)
        target = torch.cat([target, torch.stack([photon.index_select(0, queries), track.clamp(-6, 6) / 3])])
        h = torch.addmm(self.neutral_root(target.t()), h, self.neutral_context.weight.t()).relu_()
        logits = track + self.neutral(h).squeeze(1)
        logits = logits + self._detector(target, around, logits)
        # Without a calorimeter, small weights are lowered: w → w² / (w + 0.02).
        return logits - (1 - target[7]) * nn.functional.softplus(-3.9 - logits)

    def _target_features(self, batch: Batch, targets: Tensor, log_pt: Tensor, lv: Tensor, pu: Tensor) -> Tensor:
        """The target's features, and those of its event without it. The last is 1 with a calorimeter and 0 without."""
        pt, event = batch.pt, batch.event.index_select(0, targets)
        live = pt.sign()
        soft = live * (pt < 0.5)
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
                beyond.clamp(0.0, 2.5),
                (totals[0] / tracker + 1).log_() / 2 - 2.5,
                (totals[1] + 5).log_() - 4,
                (totals[2] / 4 + 10).clamp(max=1000).log_() - 5,
                (20 * totals[3] / (totals[4] + 1)).clamp(max=1),
            ]
        )

    def _aggregate(
        self, batch: Batch, graph: Graph, sources: list[Tensor], target_log_pt: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logarithms of each gate's sums, one row a target; and those of three plain sums, one column a target."""
        delta_r = graph.delta_r
        squared = delta_r * delta_r
        log_pt, lv, pu, photon = [values.index_select(0, graph.source) for values in sources]
        pt = batch.pt.index_select(0, graph.source)
        target = target_log_pt.index_select(0, graph.target)
        edges = torch.stack([log_pt, lv, pu, photon, torch.ones_like(pt), 4 * delta_r, (squared + 1e-4).log_(), target])
        gates = self.gate(edges.t()).sigmoid_()

        # A neighbour fades out towards its reach, so that no weight jumps when rounding moves one across it.
        far, middle, near = [1 / (radius * radius) for radius in self.search.radii]
        inverse_area = ((pt < self.hard_pt) * (near - middle) + (middle - far)) * (1 - lv) + far
        fade = (2 - 2 * squared * inverse_area).clamp(0, 1)
        faded_pt = fade * pt
        rows = torch.arange(pt.shape[0], dtype=graph.offsets.dtype, device=pt.device)
        gated = torch.cat([segment_sum(gates, graph.offsets, rows, weights) for weights in [fade, faded_pt]], 1)
        unlabelled = 1 - sources[1] - sources[2]
        plain = segment_sum(
            torch.stack([sources[1], unlabelled, unlabelled * batch.pt], 1), graph.offsets, graph.source, faded_pt
        )
        return (gated + 0.1).log_(), (plain + 3).log_().t()

    def _detector(self, target: Tensor, around: Tensor, logits: Tensor) -> Tensor:
        log_pt, eta, beyond, calorimeter, photon = target[0], target[1], target[3], target[7], target[8]
        density = 2 * target[4].clamp(min=-1)
        likely = logits.clamp(-4, 4) / 3 + 0.5
        shapes = [torch.ones_like(eta), likely, log_pt.clamp(-1, 3) / 2, eta, density, density * logits.sigmoid()]
        # One linear form each for photons and hadrons, with a calorimeter and without.
        forms = self.inside.weight @ torch.stack(shapes)
        inside = torch.lerp(torch.lerp(forms[0], forms[1], photon), torch.lerp(forms[2], forms[3], photon), calorimeter)
        # Very hard towers are not corrected, and lone hadrons of tens of GeV count as a calorimeter's fluctuations.
        alone = (log_pt - torch.logaddexp(around[0], around[1]) - 0.5).clamp(0, 1) * (1 - photon) * calorimeter
        inside = inside * (4.2 - log_pt).clamp(0, 1) - 7 * alone * (5.2 - log_pt).clamp(0, 1)
        forward = torch.nonzero(beyond).squeeze(1)
        features = torch.cat([target.index_select(1, forward), around.index_select(1, forward) - 2]).t()
        free = self.beyond(features).squeeze(1) + 1.5 * features[:, 0] - 5
        return inside.index_copy(0, forward, free - logits.index_select(0, forward))
