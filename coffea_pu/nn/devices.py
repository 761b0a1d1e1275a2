"""Which device a process uses."""

import logging
import multiprocessing
import re
import sys
from contextlib import suppress
from functools import cache

import torch

from coffea_pu.errors import UserError


def check_device(name: str) -> None:
    backend, _, index = name.partition(":")
    if name not in ("auto", "cpu") and not (backend == "cuda" and (index.isdigit() or name == backend)):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")


def find_device(name: str) -> torch.device:
    """The device to use in this process. A node's workers take turns over the GPUs that they can see and use."""
    check_device(name)
    seen = list(range(torch.cuda.device_count())) if name != "cpu" and torch.cuda.is_available() else []
    if index := name.partition(":")[2]:
        seen = [gpu for gpu in seen if gpu == int(index)]
    if usable := [gpu for gpu in seen if _has_kernels(gpu)]:
        return torch.device("cuda", usable[_worker_number() % len(usable)])
    if seen:
        cause = f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name(seen[0])}"
        if name != "auto":
            raise UserError(f"{cause}. Install one for an older CUDA, or use the device cpu or auto.")
        _warn_once(f"{cause}, so the network runs on the CPU.")
    elif name not in ("auto", "cpu"):
        raise UserError(f"The device {name!r} was asked for, but PyTorch finds no such GPU here. Use cpu or auto.")
    return torch.device("cpu")


def describe(device: torch.device) -> str:
    return "cpu" if device.type == "cpu" else f"cuda ({torch.cuda.get_device_name(device)})"


@cache
def _warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)


def _has_kernels(gpu: int) -> bool:
    """Compiled code (`sm_`) runs on later GPUs of its own generation, and PTX (`compute_`) on any later one."""
    capability = torch.cuda.get_device_capability(gpu)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not builds or any(  # a build for ROCm lists none of these
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in builds
    )


def _worker_number() -> int:
    """dask, loky and multiprocessing each end a worker's name with a running number."""
    name = multiprocessing.current_process().name
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # not in a worker
            name = str(distributed.get_worker().name)
    number = re.search(r"\d+$", name)
    return int(number[0]) if number else 0
