"""`RadialSums` straight from the search's candidates, in Triton. No edge is ever stored."""

import math

import triton
import triton.language as tl
from torch import Tensor

from coffea_pu.nn.gpu.candidates import Candidates
from coffea_pu.nn.radial_sums import SCALES

_TARGETS_PER_WARP = 16  # two threads a target, each with four channels
_WARPS = 1

# Triton sees only the globals that are marked as constants.
_TWO_PI = tl.constexpr(2 * math.pi)
_SCALES = tl.constexpr(SCALES)


def radial_sums(table: Tensor, found: Candidates) -> Tensor:
    """One row of `table` a particle, and one row of the result a target."""
    target_count, runs = found.starts.shape
    channels = table.shape[1]
    sums = table.new_empty(target_count, SCALES * channels)
    if target_count == 0:
        return sums
    block = _TARGETS_PER_WARP * _WARPS
    _radial_sums[(triton.cdiv(target_count, block),)](
        sums,
        table.index_select(0, found.members).contiguous(),
        **found._asdict(),
        target_count=target_count,
        RUNS=runs,
        CHANNELS=channels,
        PADDED_CHANNELS=triton.next_power_of_2(channels),
        BLOCK=block,
        num_warps=_WARPS,
        enable_fp_fusion=True,  # Triton 3.9 warns unless this is stated
    )
    return sums


@triton.jit(do_not_specialize=["target_count"])
def _radial_sums(
    sums: tl.tensor,
    member_table: tl.tensor,
    targets: tl.tensor,
    eta: tl.tensor,
    phi: tl.tensor,
    members: tl.tensor,
    member_eta: tl.tensor,
    member_phi: tl.tensor,
    starts: tl.tensor,
    counts: tl.tensor,
    inverse_area: tl.tensor,
    target_count: tl.tensor,
    RUNS: tl.constexpr,
    CHANNELS: tl.constexpr,
    PADDED_CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program takes BLOCK targets. Each adds up its own candidates in their order, so every call rounds alike.

    The four sums are those of `radial_kernels`, in its order. They vanish for x ≥ 1, so no candidate needs a cut.
    """
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    channel = tl.arange(0, PADDED_CHANNELS)[None, :]
    is_target = row < target_count
    is_channel = channel < CHANNELS
    target = tl.load(targets + row, mask=is_target, other=0)
    target_eta = tl.load(eta + target)
    target_phi = tl.load(phi + target)

    peaked = tl.zeros([BLOCK, PADDED_CHANNELS], tl.float32)
    near = tl.zeros([BLOCK, PADDED_CHANNELS], tl.float32)
    middle = tl.zeros([BLOCK, PADDED_CHANNELS], tl.float32)
    far = tl.zeros([BLOCK, PADDED_CHANNELS], tl.float32)
    for run in range(RUNS):
        start = tl.load(starts + row * RUNS + run, mask=is_target, other=0).to(tl.int32)
        count = tl.load(counts + row * RUNS + run, mask=is_target, other=0).to(tl.int32)
        inverse_reach_squared = tl.load(inverse_area + run)
        for step in range(tl.max(count)):
            slot = start + step
            in_run = step < count
            source = tl.load(members + slot, mask=in_run, other=0)
            d_eta = tl.load(member_eta + slot, mask=in_run, other=0.0) - target_eta
            d_phi = tl.abs(tl.load(member_phi + slot, mask=in_run, other=0.0) - target_phi)
            d_phi = tl.minimum(d_phi, _TWO_PI - d_phi)
            x = (d_eta * d_eta + d_phi * d_phi) * inverse_reach_squared
            x = tl.where(source == target, 1.0, x)  # no particle is its own neighbour
            values = tl.load(member_table + slot * CHANNELS + channel, mask=in_run & is_channel, other=0.0)
            peaked += _fade(x) / (1 + 1600 * x) * values
            near += _fade(16 * x) * values
            middle += _fade(4 * x) * values
            far += _fade(x) * values

    place = sums + row * (_SCALES * CHANNELS) + channel
    tl.store(place, peaked, mask=is_target & is_channel)
    tl.store(place + CHANNELS, near, mask=is_target & is_channel)
    tl.store(place + 2 * CHANNELS, middle, mask=is_target & is_channel)
    tl.store(place + 3 * CHANNELS, far, mask=is_target & is_channel)


@triton.jit
def _fade(x: tl.tensor) -> tl.tensor:
    rest = tl.maximum(1 - x, 0.0)
    return rest * rest
