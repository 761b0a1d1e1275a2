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


def is_empty(values: Tensor) -> bool:
    """For skipping work on no particles, which some of torch's kernels refuse. An export cannot skip, and need not."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (as above)
        if torch.compiler.is_exporting():
            return False
    return values.shape[0] == 0
