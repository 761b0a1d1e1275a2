"""`Cascade.both_weights` for inference on a CPU: one event at a time in numba, sixteen particles to an instruction.

The equations and their names are in `architectures/cascade.py`. Here an array has one column a particle, in the order
of `tiles`, and its rows are padded to a multiple of eight.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from coffea_pu.errors import EventError
from coffea_pu.kernels import simd, tiles
from coffea_pu.kernels.jit import inlined, inner, kernel
from coffea_pu.kernels.neighbours import Array
from coffea_pu.kernels.simd import LANES, load, store
from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.architectures.met_weights import MetWeights
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.radial_sums import CHANNELS, SCALES
from coffea_pu.nn.rings import Rings
from coffea_pu.record.labels import LV, PU, UNLABELLED

_SUMS, _RINGS, _SPECIES = SCALES * CHANNELS, Rings.RINGS, Rings.SPECIES
_LN_2 = math.log(2)


class Parameters(NamedTuple):
    """A `Cascade`'s. A layer is as `_packed` gives it, and the last three hold one for each round."""

    ring_place: Array
    ring_embed: Array
    ring_hidden: Array
    ring_output: Array
    first: Array
    second: Array
    output: Array
    widen: Array
    round_gates: Array
    round_updates: Array
    round_outputs: Array
    widths: tuple[int, ...]
    radii: tuple[float, ...]
    gate: tuple[float, ...]
    negligible: tuple[float, ...]
    floor: tuple[float, ...]

    @classmethod
    def of(cls, network: Cascade) -> Self:
        rings, rounds, wide = network.rings, list[Any](network.rounds), network.widen.out_features
        layers: list[Any] = [rings.embed, *list(rings.output)[::2], network.first, network.second, network.output]
        return cls._make(
            [
                rings.place.detach().numpy(),
                *(_packed(layer.weight, layer.bias) for layer in [*layers, network.widen]),
                np.stack([_packed(each.gate.weight, each.gate.bias) for each in rounds]),
                # For [m, s], so that the padding of s comes last.
                np.stack([_packed(each.update.weight.roll(_SUMS, 1), each.update.bias) for each in rounds]),
                np.stack([_packed(each.output.weight, None) for each in rounds]),
                (network.second.out_features, wide),
                (*network.search.radii, network.search_passed.radii[0]),
                *map(tuple, (network.gate, network.negligible, network.floor)),
            ]
        )


def _packed(weight: Tensor, bias: Tensor | None) -> Array:
    """[group of eight outputs, input, output], with the bias as the last input."""
    joined = torch.cat([weight, (weight.new_zeros(len(weight)) if bias is None else bias).unsqueeze(1)], 1)
    padded = np.pad(joined.detach().numpy(), [(0, -len(weight) % 8), (0, 0)])
    return padded.reshape(-1, 8, padded.shape[1]).transpose(0, 2, 1).copy()


class MetParameters(NamedTuple):
    """A `MetWeights`'."""

    of_ring: Array
    first: Array
    second: Array
    output: Array
    radius: float
    gate: tuple[float, ...]

    @classmethod
    def of(cls, met: MetWeights) -> Self:
        first = met.first.weight / met.spread
        layers: list[Any] = list(met.output)[::2]
        return cls._make(
            [
                _packed(met.of_ring.weight * met.RING_SCALE, None),
                _packed(first, met.first.bias - first @ met.centre),
                *(_packed(each.weight, each.bias) for each in layers),
                *met.search.radii,
                tuple(met.gate),
            ]
        )


@lru_cache(maxsize=16)
def of(model: Model) -> Callable[[Batch], Array]:
    """As `Cascade.both_weights`."""
    network = model.network()
    assert isinstance(network, Cascade)
    parameters = Parameters.of(network)
    met = None if network.met is None else MetParameters.of(network.met)

    def weights(batch: Batch) -> Array:
        batch = network.relabelled(batch)
        features = torch.stack(network.features(batch)).numpy()
        columns = [column.numpy() for column in (batch.offsets, batch.pt, batch.eta, batch.phi, batch.label)]
        result = np.empty((2, len(batch.pt)), np.float32)
        result[0] = columns[-1] == LV
        rings = np.empty((len(batch.tracker_eta), sum(parameters.widths), LANES), np.float32)
        too_dense = _weigh(parameters, *columns, features, rings, result[0])
        result[1] = result[0]
        if too_dense < 0 and network.met is not None:
            room = network.met.room(batch.pt, network.kept_leptons(batch)).numpy()
            too_dense = _weigh_for_met(met, *columns, features, rings, room, result[1])
        if too_dense >= 0:
            raise EventError(tiles.TOO_DENSE, too_dense)
        return result

    return weights


@kernel
def _weigh(
    net: Parameters, offsets: Array, every_pt: Array, etas: Array, phis: Array, labels: Array, features: Array,
    every_ring: Array, result: Array,
) -> int:  # fmt: skip
    """Write the queries' weights and each event's rings. Return the first event that is too dense, or −1."""
    (narrow, wide), inputs = net.widths, len(features) + _SUMS
    for event in range(len(offsets) - 1):
        start, stop = np.int64(offsets[event]), np.int64(offsets[event + 1])
        eta, phi = etas[start:stop], phis[start:stop]
        table, moments, queries, lv, others = _describe(every_pt[start:stop], eta, labels[start:stop], features, start)
        rings = _rings(net, moments)
        for row in range(narrow + wide):
            store(every_ring[event], (row, 0), load(rings, (row, 0)))
        if len(queries) == 0:
            continue
        placed = tiles.tile(eta, phi, queries)
        slots, columns = placed.slots, len(placed.slots)

        x = _zeros(inputs + narrow, columns, inputs)
        for row in range(len(features)):
            _gather(x[row], features[row, start:stop], slots)
        for sources, reach in ((lv, net.radii[0]), (others, net.radii[1])):
            near = tiles.nearby(placed, eta, phi, sources, reach)
            if near.too_dense:
                return event
            _add_radial_sums(x[len(features) :], table, eta, phi, slots, near, reach)
        _log1p(x[len(features) : inputs], columns)
        hidden, first = _of_ring(rings[:narrow], eta, slots), _zeros(1, columns, 0)
        _add_linear(hidden, net.first, x, columns, 0.0)
        _add_linear(x[inputs:], net.second, hidden, columns, 0.0)
        _add_linear(first, net.output, x[inputs:], columns, -np.inf)

        pt, z, gate = tiles.gather(every_pt[start:stop], slots), first[0], first[1]
        for at in range(0, columns, LANES):
            store(pt, at, simd.minimum(load(pt, at), 1e4))
            store(z, at, load(z, at) - 2)
            store(gate, at, _ramp(_sigmoid(load(z, at)) * load(pt, at), net.gate))
        column, passed = np.empty(stop - start, np.uint32), np.empty(len(queries), np.bool_)
        for k in range(columns):
            column[slots[k]] = k
        for k in range(len(queries)):
            queries[k] = column[queries[k]]
            passed[k] = gate[queries[k]] > 0
        chosen = tiles.where(passed)
        for k in range(len(chosen)):
            chosen[k] = queries[chosen[k]]
        if len(chosen):
            place = tiles.gather(eta, slots), tiles.gather(phi, slots)
            if not _deeper(net, x, rings[narrow : narrow + wide], z, gate, pt, *place, chosen):
                return event

        for at in range(0, columns, LANES):
            probability, rise = _sigmoid(load(z, at)), _ramp(load(pt, at), net.floor)
            weight = probability * _ramp(probability * simd.sqrt(load(pt, at)), net.negligible)
            floor = rise * rise * (3 - 2 * rise)
            store(z, at, simd.minimum(floor + (1 - floor) * weight, 1.0))
        weights = result[start:stop]
        for k in range(len(queries)):
            weights[slots[queries[k]]] = z[queries[k]]
    return -1


@kernel
def _weigh_for_met(
    net: MetParameters, offsets: Array, every_pt: Array, etas: Array, phis: Array, labels: Array, features: Array,
    every_ring: Array, rooms: Array, result: Array,
) -> int:  # fmt: skip
    """Turn the weights for jets in `result` into those for MET. Return the first event that is too dense, or −1."""
    count = len(features)
    totals, sums = count + 2, count + 2 + CHANNELS  # where these start in y
    for event in range(len(offsets) - 1):
        start, stop = np.int64(offsets[event]), np.int64(offsets[event + 1])
        eta, phi, weights = etas[start:stop], phis[start:stop], result[start:stop]
        kept = tiles.where(weights * every_pt[start:stop] > np.float32(net.gate[0]))
        if len(kept) == 0:
            continue
        placed = tiles.tile(eta, phi, kept)
        slots, columns = placed.slots, len(placed.slots)
        near = tiles.nearby(placed, eta, phi, kept, net.radius)
        if near.too_dense:
            return event

        y = _zeros(sums + _SUMS, columns, 0)
        for row in range(count):
            _gather(y[row], features[row, start:stop], slots)
        _gather(y[count], weights, slots)
        for k in range(columns):
            y[count + 1, k] = labels[start + slots[k]] == LV
        pt, gate = tiles.gather(every_pt[start:stop], slots), np.empty(columns, np.float32)
        table = _met_channels(y[count], y[count + 1], y[1], y[2], pt, gate, net.gate, slots, stop - start)
        _add_radial_sums(y[sums:], table, eta, phi, slots, near, net.radius)
        _log1p(y[sums : sums + _SUMS], columns)
        total = simd.full(0)
        for j in kept:
            total = total + load(table, (j, 0))
        logs = np.empty(LANES, np.float32)
        store(logs, 0, simd.log(total + 1))
        for channel in range(CHANNELS):
            for at in range(0, columns, LANES):
                store(y, (totals + channel, at), simd.full(logs[channel]))

        rings = _zeros(8 * len(net.of_ring), LANES, 0)
        _add_linear(rings, net.of_ring, every_ring[event], LANES, -np.inf)
        hidden, second, z = _of_ring(rings, eta, slots), _zeros(8 * len(net.second), columns, 0), _zeros(1, columns, 0)
        _add_linear(hidden, net.first, y, columns, 0.0)
        _add_linear(second, net.second, hidden, columns, 0.0)
        _add_linear(z, net.output, second, columns, -np.inf)
        room = tiles.gather(rooms[start:stop], slots)
        for at in range(0, columns, LANES):
            change = load(gate, at) * load(room, at) * (3 * _sigmoid(load(z, (0, at)) - _LN_2) - 1)
            store(room, at, load(y, (count, at)) * (1 + change))
        for k in range(columns):
            weights[slots[k]] = room[k]
    return -1


@inner
def _met_channels(
    w: Array, lv: Array, photon: Array, loose: Array, pts: Array, gate: Array, edges: tuple[float, ...], slots: Array,
    particles: int,
) -> Array:  # fmt: skip
    """The channels g t of `MetWeights` for the particles in these slots, with a spare row. It also writes `gate`."""
    table, one = np.zeros((particles + 1, CHANNELS), np.float32), np.float32(1)
    for at in range(0, len(slots), LANES):
        store(pts, at, simd.minimum(load(pts, at), 1e4))
        store(gate, at, _ramp(load(w, at) * load(pts, at), edges))
    for k in range(len(slots)):
        j, kept_pt = slots[k], gate[k] * w[k] * pts[k]
        other = max(one - lv[k] - photon[k] - loose[k], np.float32(0))
        table[j, 0], table[j, 1] = lv[k] * kept_pt, lv[k] * gate[k]
        table[j, 2], table[j, 3], table[j, 4] = photon[k] * kept_pt, loose[k] * kept_pt, other * kept_pt
        table[j, 5] = (one - lv[k]) * w[k] * gate[k]
        table[j, 6], table[j, 7] = (one - w[k]) * kept_pt, (one - w[k]) * kept_pt * pts[k]
    return table


@inner
def _deeper(
    net: Parameters, x: Array, rings: Array, z: Array, gate: Array, pt: Array, eta: Array, phi: Array, passed: Array
) -> bool:
    """Move z by the gated rounds among the columns that `passed`. False if they are too dense."""
    placed = tiles.tile(eta, phi, passed)
    slots, columns, near = placed.slots, len(placed.slots), tiles.nearby(placed, eta, phi, passed, net.radii[2])
    if near.too_dense:
        return False
    narrow, state = _zeros(len(x), columns, 0), _zeros(_SUMS + len(rings), columns, 0)
    for row in range(len(x)):
        _gather(narrow[row], x[row], slots)
    s, update = state[_SUMS:], _of_ring(rings, eta, slots)
    _add_linear(update, net.widen, narrow, columns, 0.0)
    _move(s, update)
    logits, passed_gate, passed_pt = tiles.gather(z, slots), tiles.gather(gate, slots), tiles.gather(pt, slots)
    table = np.empty((len(z) + 1, CHANNELS), np.float32)
    for number in range(len(net.round_gates)):
        gates, step = _zeros(CHANNELS, columns, 0), _zeros(1, columns, 0)
        _add_linear(gates, net.round_gates[number], s, columns, -np.inf)
        for at in range(0, columns, LANES):
            weighted_pt = load(passed_gate, at) * _sigmoid(load(logits, at)) * load(passed_pt, at)
            for channel in range(CHANNELS):
                store(gates, (channel, at), _sigmoid(load(gates, (channel, at))) * weighted_pt)
            for row in range(_SUMS):
                store(state, (row, at), simd.full(0))
        for k in range(columns):
            for channel in range(CHANNELS):
                table[slots[k], channel] = gates[channel, k]
        _add_radial_sums(state, table, eta, phi, slots, near, net.radii[2])
        _log1p(state[:_SUMS], columns)
        _add_linear(update, net.round_updates[number], state, columns, 0.0)
        _move(s, update)
        _add_linear(step, net.round_outputs[number], s, columns, -np.inf)
        for at in range(0, columns, LANES):
            store(logits, at, load(logits, at) + load(passed_gate, at) * load(step, (0, at)))
    for k in range(columns):
        z[slots[k]] = logits[k]
    return True


@inner
def _describe(
    pts: Array, eta: Array, label: Array, features: Array, start: int
) -> tuple[Array, Array, Array, Array, Array]:
    """The channels t with a spare row; the rings' moments; the queries; and the sources, LV and other."""
    count, zero = len(pts), np.float32(0)
    table, sums = np.empty((count + 1, CHANNELS), np.float32), np.zeros((3 * _SPECIES, LANES), np.float32)
    log_pt, photons, loose = features[0, start:], features[1, start:], features[2, start:]
    closeness, masks = features[3, start:], np.empty((3, count), np.bool_)
    for j in range(count):
        live = pts[j] > 0
        masks[0, j], masks[1, j] = live & (label[j] == UNLABELLED), live & (label[j] == LV)
        masks[2, j] = live & (label[j] != LV)
    for j in range(count):
        pt, live, photon = min(pts[j], np.float32(1e4)), np.float32(pts[j] > 0), photons[j]
        lv, pu, free = np.float32(label[j] == LV), np.float32(label[j] == PU), np.float32(label[j] == UNLABELLED)
        table[j, 0], table[j, 1], table[j, 2], table[j, 3] = lv * pt, lv, pu * pt, closeness[j] * pt
        table[j, 4], table[j, 5], table[j, 6], table[j, 7] = photon * pt, (free - photon) * pt, free, free * pt * pt
        species = lv + free + free + max(zero, min(photon + loose[j] + loose[j], np.float32(2)))
        row, ring, soft = np.uint64(3) * np.uint32(species), _ring(eta[j]), min(log_pt[j], np.float32(2)) * live
        sums[row, ring] += live
        sums[row + np.uint64(1), ring] += soft
        sums[row + np.uint64(2), ring] += soft * soft
    for first in range(0, 3 * _SPECIES, 3):
        number = load(sums, (first, 0))
        store(sums, (first, 0), simd.log(number + 1) / 2 - 1)
        store(sums, (first + 1, 0), 2 * load(sums, (first + 1, 0)) / (number + 2))
        store(sums, (first + 2, 0), load(sums, (first + 2, 0)) / (number + 2))
    return table, sums, tiles.where(masks[0]), tiles.where(masks[1]), tiles.where(masks[2])


@inner
def _rings(net: Parameters, moments: Array) -> Array:
    """One column a ring."""
    narrow, wide = net.widths
    e, hidden, output = _zeros(2 * wide, LANES, 0), _zeros(wide, LANES, 0), _zeros(narrow + wide, LANES, 0)
    for row in range(wide):
        for ring in range(_RINGS):
            e[row, ring] = net.ring_place[ring, row]
    _add_linear(e, net.ring_embed, moments, LANES, 0.0)
    for row in range(wide):
        total = 0.0
        for ring in range(_RINGS):
            total += e[row, ring]
        store(e, (wide + row, 0), simd.full(total / _RINGS))
    _add_linear(hidden, net.ring_hidden, e, LANES, 0.0)
    _add_linear(output, net.ring_output, hidden, LANES, -np.inf)
    return output


@inner
def _of_ring(rings: Array, eta: Array, slots: Array) -> Array:
    """The column of each slot's ring."""
    result, ring = _zeros(len(rings), len(slots), 0), np.empty(len(slots), np.float32)
    for k in range(len(slots)):
        ring[k] = _ring(eta[slots[k]])
    for row in range(len(rings)):
        for at in range(0, len(slots), LANES):
            store(result, (row, at), simd.pick(load(rings, (row, 0)), load(ring, at)))
    return result


@inner
def _add_radial_sums(
    sums: Array, table: Array, eta: Array, phi: Array, slots: Array, near: tiles.Nearby, reach: float
) -> None:
    """As `RadialSums`. `table` has a spare row, since a row is copied as sixteen numbers."""
    most, inverse_area = np.int64(0), np.float32(1 / (reach * reach))
    for t in range(len(near.starts)):
        most = np.maximum(most, np.int64(near.stops[t] - near.starts[t]))
    kernels, rows = _zeros(most + 1, SCALES * LANES, 0), np.empty((most + 2, CHANNELS), np.float32)
    tile = np.empty((3, len(slots)), np.float32)
    for k in range(len(slots)):
        tile[0, k], tile[1, k], tile[2, k] = eta[slots[k]], phi[slots[k]], slots[k]
    for t in range(len(near.starts)):
        at, count = t * LANES, 0
        tile_eta, tile_phi, tile_index = load(tile, (0, at)), load(tile, (1, at)), load(tile, (2, at))
        for k in range(np.uint64(near.starts[t]), np.uint64(near.stops[t])):
            j = near.members[k]
            d_eta, d_phi = tile_eta - eta[j], tiles.delta_phi(tile_phi, phi[j])
            x = simd.if_less(0.0, simd.absolute(tile_index - j), (d_eta * d_eta + d_phi * d_phi) * inverse_area, 1.0)
            store(kernels, (count, 0), x)
            store(rows, (count, 0), load(table, (j, 0)))
            count += simd.any_less(x, 1.0)
        for k in range(count):
            x = load(kernels, (k, 0))
            close, middle, far = _fade(16 * x), _fade(4 * x), _fade(x)
            store(kernels, (k, 0), far / (1 + 1600 * x))
            store(kernels, (k, LANES), close)
            store(kernels, (k, 2 * LANES), middle)
            store(kernels, (k, 3 * LANES), far)
        for scale in range(SCALES):
            products = _products(rows, count, kernels, scale * LANES)
            for channel in range(CHANNELS):
                index = (scale * CHANNELS + channel, at)
                store(sums, index, load(sums, index) + products[channel])


@inner
def _add_linear(total: Array, layer: Array, x: Array, columns: int, least: float) -> None:
    """total ← max(total + W x + b, least)."""
    inputs = layer.shape[1] - 1
    for at in range(0, columns, LANES):
        for group in range(len(layer)):
            products = _products(layer[group], inputs, x, at)
            for output in range(8):
                index = (8 * group + output, at)
                store(
                    total,
                    index,
                    simd.maximum(load(total, index) + layer[group, inputs, output] + products[output], least),
                )


@inlined
def _products(weight: Array, count: int, x: Array, at: int) -> Any:
    """Σ_k weight[k, c] x[k, at:at + 16] for eight c, which is as many sums as keep the multipliers busy."""
    a = b = c = d = e = f = g = h = simd.full(0)
    for half in range(1 if simd.WIDE else 2):  # narrower registers hold only four sums at a time
        for k in range(count):
            row = load(x, (k, at))
            if half == 0:
                a, b = a + weight[k, 0] * row, b + weight[k, 1] * row
                c, d = c + weight[k, 2] * row, d + weight[k, 3] * row
            if half == 1 or simd.WIDE:
                e, f = e + weight[k, 4] * row, f + weight[k, 5] * row
                g, h = g + weight[k, 6] * row, h + weight[k, 7] * row
    return a, b, c, d, e, f, g, h


@inner
def _zeros(rows: int, columns: int, unpadded: int) -> Array:
    """Rows start an odd number of whole cache lines apart, so that a column does not crowd one set of the cache.

    The rows after the first `unpadded` are rounded up to a multiple of eight.
    """
    rows, columns = unpadded + (rows - unpadded + 7) // 8 * 8, columns | LANES
    memory = np.zeros(rows * columns + LANES, np.float32)
    skipped = -np.int64(memory.ctypes.data) // 4 % LANES
    return memory[skipped : skipped + rows * columns].reshape(rows, columns)


@inner
def _gather(to: Array, values: Array, index: Array) -> None:
    for k in range(len(index)):
        to[k] = values[index[k]]


@inner
def _move(total: Array, term: Array) -> None:
    """Add `term` to `total`, and leave it zero."""
    for row in range(len(term)):
        for at in range(0, term.shape[1], LANES):
            store(total, (row, at), load(total, (row, at)) + load(term, (row, at)))
            store(term, (row, at), simd.full(0))


@inner
def _log1p(x: Array, columns: int) -> None:
    for row in range(len(x)):
        for at in range(0, columns, LANES):
            store(x, (row, at), simd.log(load(x, (row, at)) + 1))


@inlined
def _ring(eta: Any) -> Any:
    return np.uint32(min(np.float32(_RINGS - 1), abs(eta + eta)))


@inlined
def _fade(x: Any) -> Any:
    rest = simd.maximum(1 - x, 0.0)
    return rest * rest


@inlined
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + simd.exp(0 - x))


@inlined
def _ramp(x: Any, edges: tuple[float, ...]) -> Any:
    return simd.minimum(simd.maximum((x - edges[0]) / (edges[1] - edges[0]), 0.0), 1.0)
