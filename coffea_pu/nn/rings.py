"""What an event shows of its detector and its pileup, in rings of |η|."""

from typing import Final

import torch
from torch import Tensor, nn

from coffea_pu.nn.graph import Batch
from coffea_pu.nn.network import perceptron


class Rings(nn.Module):
    """One vector for each of an event's 11 rings, which are 0.5 wide in |η|; the last is open.

    A ring's input f is the number, mean ln pT and mean (ln pT)² of each species in it: PU tracks, LV tracks, neutral
    hadrons, photons and loose tracks. With e = relu(A f + b_ring), its output is a perceptron of e and the mean of e.
    """

    RINGS: Final[int] = 11
    SPECIES: Final[int] = 5

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Linear(3 * self.SPECIES, width, bias=False)
        self.place = nn.Parameter(torch.zeros(self.RINGS, width))
        self.output = perceptron(2 * width, width, outputs)

    def forward(self, batch: Batch, log_pt: Tensor, species: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors, and each particle's row among them."""
        ring = batch.event.long() * self.RINGS + (2 * batch.eta.abs()).clamp(max=self.RINGS - 1).long()
        cell, live = ring * self.SPECIES + species.long(), batch.pt.sign()
        log_pt = log_pt.clamp(max=2) * live  # so that jets count for little
        cells = batch.tracker_eta.shape[0] * self.RINGS * self.SPECIES
        count, first, second = [_exact_sums(term, cell, cells) for term in [live, log_pt, log_pt * log_pt]]
        moments = [(count + 1).log() / 2 - 1, 2 * first / (count + 2), second / (count + 2)]
        e = (self.embed(torch.stack(moments, 1).view(-1, self.RINGS, 3 * self.SPECIES)) + self.place).relu()
        return self.output(torch.cat([e, e.mean(1, keepdim=True).expand_as(e)], 2)).flatten(0, 1), ring


def _exact_sums(terms: Tensor, cell: Tensor, cells: int) -> Tensor:
    """Each cell's sum, in fixed point. A GPU adds in another order in each run, and only integers then sum alike."""
    scale = 2.0**24
    return cell.new_zeros(cells).scatter_add(0, cell, (terms * scale).long()).float() / scale
