"""Jets and MET as coffea objects, calibrated on request."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.calibration.corrected import TYPE_1_PT, Corrected
from coffea_pu.calibration.stored import Calibration
from coffea_pu.formats import as_events
from coffea_pu.formats.partitions import partitionwise
from coffea_pu.physics import area as areas
from coffea_pu.physics.behaviours import JET, MET, records
from coffea_pu.physics.composition import composition
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering
from coffea_pu.physics.met import missing
from coffea_pu.physics.substructure import substructure as substructure_of
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@partitionwise
def jets(
    events: Events | ak.Array,
    weights: ak.Array,
    radius: float = DEFAULT_RADIUS,
    *,
    min_pt: float = 0.0,
    constituents: bool = False,
    area: bool = False,
    substructure: bool = False,
    calibration: str | Path | Calibration | None = None,
    data: bool | None = None,
) -> ak.Array:
    """Anti-kt jets of the particles' four-vectors times `weights`, by falling pT, with coffea's behaviours.

    By NanoAOD's names, each has the energy fractions `chHEF`, `neHEF`, `chEmEF`, `neEmEF`, `muEF`, `hfHEF` and
    `hfEmEF`; `nConstituents`, `nElectrons` and `nMuons`; `chMultiplicity` and `neMultiplicity`, which are sums of
    weights; and `rawFactor`, which is 1 − the uncorrected pT / `pt`.

    Args:
        events: The event record, or NanoEvents.
        weights: One for each particle, as a method gives them.
        radius: The anti-kt radius.
        min_pt: The least pT of a jet, after its correction. It is the nominal pT that counts, in the variations too.
        constituents: Give each jet its `constituents` (the rescaled four-vectors) and their `constituent_index` (their
            places in `events.particles`).
        area: Give each jet its active `area`, and its event's pileup density as `event_rho`.
        substructure: Give each jet `msoftdrop`, `tau1`, `tau2` and `tau3`. No correction applies to them.
        calibration: A file from `calibrate`, for this radius and for the method that gave the weights. It corrects
            `pt` and `mass`, and adds `event_rho` and the same jets varied, as `JES` and `JER`, each `.up` and `.down`.
        data: Whether to apply the residual correction. By default, if there are no generator particles or weights.

    Example:
        >>> jets = pu.jets(events, pu.GNN()(events), radius=0.4, min_pt=20)
        >>> bool(ak.all(jets.pt >= 20))
        True
    """
    events = as_events(events)
    flat_weights, corrected = events.flat_weights(weights), None
    if calibration is None:
        clustering = Clustering(events.flat, flat_weights)
        raw, members = clustering.with_constituents(radius, min_pt)
        found = raw
    else:
        calibration = Calibration.load(calibration)
        calibration.require_radius(radius)
        corrected = Corrected(events, flat_weights, calibration, min_pt, data)
        clustering, raw, members, found = corrected.clustering, corrected.raw, corrected.constituents, corrected.jets

    columns: dict[str, Any] = composition(events.flat, flat_weights, members)
    if area:
        columns["area"] = areas.active(clustering, raw, radius)
    if area or corrected:
        columns["event_rho"] = areas.rho(events)[found.event]
    if substructure:
        columns |= substructure_of(members, radius)
    if constituents:
        columns["constituents"] = members.vectors
        columns["constituent_index"] = members.particle - events.flat.offsets[found.event]

    def scaled(factor: Array | float) -> dict[str, Any]:
        pt, mass = found.pt * factor, found.mass * factor
        # As in NanoAOD. coffea's smearing seeds itself with pT's bits, and fails on half of all doubles.
        single = pt.astype(np.float32)
        return {"pt": single, "eta": found.eta, "phi": found.phi, "mass": mass, "rawFactor": 1 - raw.pt / pt} | columns

    return ak.unflatten(_with_variations(JET, scaled, corrected), np.diff(found.offsets))


@partitionwise
def met(
    events: Events | ak.Array,
    weights: ak.Array,
    *,
    calibration: str | Path | Calibration | None = None,
    data: bool | None = None,
) -> ak.Array:
    """The negative sum of the weighted transverse momenta: one coffea vector an event, with their scalar sum `sumEt`.

    Args:
        events: The event record, or NanoEvents.
        weights: One for each particle, as a method gives them.
        calibration: A file from `calibrate`, for the method that gave the weights. The MET then follows the corrections
            of the jets above 15 GeV (type 1), and has a `significance`, and `JES` and `JER`, each `.up` and `.down`.
        data: As for `jets`.

    Example:
        >>> len(pu.met(events, pu.Puppi.cms_no_lepton()(events)).pt) == len(events)
        True
    """
    events = as_events(events)
    flat_weights = events.flat_weights(weights)
    raw, sum_et = missing(events.flat, flat_weights), events.flat.total(events.flat.pt * flat_weights)
    corrected = None
    if calibration is not None:
        corrected = Corrected(events, flat_weights, Calibration.load(calibration), TYPE_1_PT, data)

    def shifted(factor: Array | float) -> dict[str, Any]:
        vector = raw if corrected is None else raw + corrected.type_1(factor)
        columns = {"pt": np.hypot(*vector.T), "phi": np.arctan2(*vector.T[::-1]), "sumEt": sum_et}
        return columns | ({} if corrected is None else {"significance": corrected.significance(vector, sum_et)})

    return _with_variations(MET, shifted, corrected)


def _with_variations(
    name: str, columns: Callable[[Array | float], dict[str, Any]], corrected: Corrected | None
) -> ak.Array:
    """Records of `columns(factor on each jet)`."""
    varied = {
        source: ak.zip({way: records(name, columns(factor)) for way, factor in ways.items()}, depth_limit=1)
        for source, ways in ({} if corrected is None else corrected.variations).items()
    }
    return records(name, columns(1.0) | varied)
