"""The weighted pT around leptons and photons."""

import math

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.formats.partitions import partitionwise
from coffea_pu.kernels.jit import kernel
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, wrap_phi

VETO_CONE, FOOTPRINT = 0.01, 0.05


@partitionwise
def isolation(
    events: Events | ak.Array, weights: ak.Array, objects: ak.Array, radius: float = 0.4, *, relative: bool = True
) -> ak.Array:
    """Σ w·pT of the particles within `radius` of each object, over the object's pT, leaving out the object itself.

    The object itself is every particle within ΔR < 0.01. Where those hold less than half of its pT, as when a photon
    has converted, it is also the hardest other particle within 0.05, if that brings them nearer to its pT.

    Args:
        events: The event record, or NanoEvents.
        weights: One for each particle, as a method gives them.
        objects: One list an event, or one object an event, with `pt`, `eta` and `phi`; such as `nano.Muon`.
        radius: The cone in η and φ.
        relative: With False, the sum in GeV.

    Example:
        >>> hard = events.particles[events.particles.pt > 10]
        >>> bool(ak.all(pu.isolation(events, pu.GNN()(events), hard) >= 0))
        True
    """
    events = as_events(events)
    flat, flat_weights = events.flat, events.flat_weights(weights)
    if not radius > VETO_CONE:
        raise UserError(f"The isolation's radius must lie above {VETO_CONE}, got {radius}")
    if not (isinstance(objects, ak.Array) and len(objects) == len(events) and objects.ndim <= 2):
        raise UserError(f"Expected the objects of the same {len(events)} events. Select both with the same mask.")
    try:
        columns = [objects.pt, objects.eta, objects.phi]
    except AttributeError as error:
        raise UserError(f"The objects need pt, eta and phi, but have {objects.fields}") from error
    event = ak.broadcast_arrays(np.arange(len(events)), columns[0])[0]
    event, pt, eta, phi = (ak.drop_none(ak.ravel(column)).to_numpy() for column in (event, *columns))
    axes = (pt.astype(np.float64), eta.astype(np.float64), wrap_phi(phi.astype(np.float64)))
    sums = _cone_sums(event, *axes, flat.offsets, flat.pt, flat.eta, flat.phi, flat_weights, radius)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = sums / pt if relative else sums

    def refill(layout: ak.contents.Content, **_: object) -> ak.contents.Content | None:
        return ak.contents.NumpyArray(values) if layout.is_numpy else None

    # Packed, the numbers lie in the order of `ravel`, whatever is missing between them.
    return ak.transform(refill, ak.to_packed(_unmasked(ak.without_parameters(columns[0]))))


def _unmasked(values: ak.Array) -> ak.Array:
    """The same array with its missing values marked by an index, so that no number lies under a mask."""

    def by_index(layout: ak.contents.Content, continuation: object, **_: object) -> ak.contents.Content:
        done = continuation()  # type: ignore[operator]
        return done.to_IndexedOptionArray64() if done.is_option else done

    return ak.transform(by_index, values)


@kernel
def _cone_sums(
    event: Array,
    axis_pt: Array,
    axis_eta: Array,
    axis_phi: Array,
    offsets: Array,
    pt: Array,
    eta: Array,
    phi: Array,
    weights: Array,
    radius: float,
) -> Array:
    sums = np.zeros(len(event))
    for i in range(len(event)):
        vetoed, hardest = 0.0, -1
        for j in range(offsets[event[i]], offsets[event[i] + 1]):
            distance = math.hypot(eta[j] - axis_eta[i], math.pi - abs(math.pi - abs(phi[j] - axis_phi[i])))
            if distance < VETO_CONE:
                vetoed += pt[j]
            elif distance < radius:
                sums[i] += weights[j] * np.float64(pt[j])
                if distance < FOOTPRINT and (hardest < 0 or pt[j] > pt[hardest]):
                    hardest = j
        if hardest >= 0 and vetoed < axis_pt[i] / 2 and pt[hardest] < 2 * (axis_pt[i] - vetoed):
            sums[i] = max(sums[i] - weights[hardest] * np.float64(pt[hardest]), 0)
    return sums
