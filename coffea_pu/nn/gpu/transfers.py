"""Copying batches to a GPU while it works on earlier ones."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor

from coffea_pu.nn.graph import Batch

Load = Callable[[], Batch]
"""Gives a batch that is on its device."""

_BATCHES_AHEAD = 2


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, a GPU fetches one column while the host prepares the next."""
    if device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def prefetched(loads: Iterable[Load], device: torch.device) -> Iterator[Load]:
    """The same loads, each started early in another thread.

    Keep a load until the GPU has finished with its batch: after that, a later batch may be copied over it.
    """
    stream = _copy_stream(device)

    def on_copy_stream(load: Load) -> Batch:
        with torch.cuda.stream(stream):
            batch = load()
        stream.synchronize()
        return batch

    with ThreadPoolExecutor(_BATCHES_AHEAD) as threads:
        started = deque[Future[Batch]]()
        for load in loads:
            started.append(threads.submit(on_copy_stream, load))
            if len(started) > _BATCHES_AHEAD:
                yield started.popleft().result
        while started:
            yield started.popleft().result


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same one, since torch keeps freed memory for the stream that allocated it."""
    return torch.cuda.Stream(device)
