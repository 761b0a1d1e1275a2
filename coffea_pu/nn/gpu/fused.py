"""The default network without edges: its own torch code, with the search and the sums over neighbours swapped."""

import logging
from functools import cache, lru_cache

import torch
from torch import Tensor, nn

from coffea_pu.nn.gpu.candidates import Candidates, CandidateSearch
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.nn.radial_sums import CHANNELS, RadialSums
from coffea_pu.nn.search import Search


class FusedRadialSums(nn.Module):
    """A source's reach is its tier's radius, which the candidates hold. It gives no gradients."""

    def forward(self, table: Tensor, inverse_reach: Tensor, found: Candidates) -> Tensor:
        from coffea_pu.nn.gpu import kernel  # not every build of torch comes with Triton

        with torch.cuda.device_of(table):  # Triton launches on the current GPU
            return kernel.radial_sums(table, found)


@lru_cache(maxsize=16)
def network(model: Model, device: torch.device) -> Network:
    """The model's `Cascade`, for inference on this device."""
    cascade = model.network()
    for name, module in list(cascade.named_modules()):
        if isinstance(module, Search):
            cascade.set_submodule(name, CandidateSearch(module))
        elif isinstance(module, RadialSums):
            cascade.set_submodule(name, FusedRadialSums())
    place(cascade, device, training=False)
    return cascade


@cache
def available(device: torch.device) -> bool:
    """Whether the kernel runs here. Triton needs a C compiler and Python's headers, which many batch nodes lack."""
    zero = torch.zeros(1, device=device)
    index = zero.int()
    found = CandidateSearch(Search([1.0])).to(device).among(zero, zero, index, 1, index, index)
    table = zero.repeat(1, CHANNELS)
    try:
        FusedRadialSums()(table, zero, found)
    except Exception as error:  # Triton's failures to import, build and load have no common class
        cause = str(error).strip().partition("\n")[0]
        logging.getLogger(__name__).warning(
            "Triton cannot run on %s (%s), so the network lists its edges, which is slower.", device, cause
        )
        return False
    return True
