"""Refusing bad values inside a network, in a way that both exports keep."""

import torch
from torch import Tensor


def checked(values: Tensor, faults: Tensor, message: str) -> Tensor:
    """`values`, or an error if any of `faults` is true. An export drops a check whose result is not used."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block of this form)
        if torch.compiler.is_exporting():
            return torch.ops.coffea_pu.checked(values, faults.sum(), message)
    if bool(faults.any()):
        raise ValueError(message)
    return values
