"""Modules that call numba on a CPU, and do the same in torch on a GPU and in an export."""

import torch
from torch import nn


class Native(nn.Module):
    """With `native` set before scripting, a module cannot be exported."""

    __constants__ = ("native",)
    trainable = True
    """Whether its numba form gives gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.native = False


def place(network: nn.Module, device: torch.device, training: bool) -> None:
    """Move a network to a device, and choose its kernels."""
    network.to(device).train(training).requires_grad_(training)
    for module in network.modules():
        if isinstance(module, Native):
            module.native = device.type == "cpu" and (module.trainable or not training)
