"""Jets and MET as coffea objects, calibrated on request."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.calibration.corrected import Corrected
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration
from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.formats.partitions import partitionwise
from coffea_pu.methods.calling import Method, is_method, origin
from coffea_pu.methods.names import name_of
from coffea_pu.physics import area as areas
from coffea_pu.physics.behaviours import JET, MET, records
from coffea_pu.physics.composition import composition
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.physics.substructure import substructure as substructure_of
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@partitionwise
def jets(
    events: Events | ak.Array,
    weights: Method | ak.Array,
    radius: float = DEFAULT_RADIUS,
    *,
    min_pt: float = 0.0,
    constituents: bool = False,
    area: bool = False,
    substructure: bool = False,
    calibration: str | Path | Calibration | None = None,
    data: bool | None = None,
) -> ak.Array:
    """Anti-kt jets of the particles' four-vectors times their weights, by falling pT, with coffea's behaviours.

    By NanoAOD's names, each has the energy fractions `chHEF`, `neHEF`, `chEmEF`, `neEmEF`, `muEF`, `hfHEF` and
    `hfEmEF`; `nConstituents`, `nElectrons` and `nMuons`; `chMultiplicity` and `neMultiplicity`, which are rounded sums
    of weights; and `rawFactor`, which is 1 − the uncorrected pT / `pt`.

    Args:
        events: The event record, or NanoEvents.
        weights: A method, for the jets that `run` and `weights` give of it: without a calibration, those of `CHS` have
            ρA subtracted. Or one weight for each particle, which are used exactly as they are.
        radius: The anti-kt radius.
        min_pt: The least pT of a jet, after its correction. It is the nominal pT that counts, in the variations too.
        constituents: Give each jet its `constituents` (the rescaled four-vectors) and their `constituent_index` (their
            places in `events.particles`).
        area: Give each jet its active `area`, and its event's pileup density as `event_rho`.
        substructure: Give each jet `msoftdrop`, `tau1`, `tau2` and `tau3`. No correction applies to them.
        calibration: A file from `calibrate`, for this radius and this method. It corrects
            `pt` and `mass`, and adds `event_rho` and the same jets varied, as `JES` and `JER`, each `.up` and `.down`.
        data: Whether to apply the residual correction. By default, `events.is_data`.

    Example:
        >>> jets = pu.jets(events, pu.GNN(), radius=0.4, min_pt=20)
        >>> bool(ak.all(jets.pt >= 20))
        True
    """
    reconstruction, loaded = _reconstruct(events, weights, calibration, data)
    return jet_records(reconstruction, radius, min_pt, loaded, constituents, area, substructure)


def jet_records(
    reconstruction: Reconstruction,
    radius: float,
    min_pt: float,
    calibration: Calibration | None,
    constituents: bool = False,
    area: bool = False,
    substructure: bool = False,
) -> ak.Array:
    events = reconstruction.events
    clustered = reconstruction.jets(radius, min_pt, calibration)
    found = clustered.jets
    raw = clustered.raw
    members = clustered.constituents
    corrected = None if calibration is None else reconstruction.corrected(calibration, min_pt)

    columns: dict[str, Any] = composition(events.flat, reconstruction.weights, members)
    if area:
        columns["area"] = areas.active(reconstruction.clustering, raw, radius)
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
    weights: Method | ak.Array,
    *,
    calibration: str | Path | Calibration | None = None,
    data: bool | None = None,
) -> ak.Array:
    """The negative sum of the weighted transverse momenta: one coffea vector an event, with their scalar sum `sumEt`.

    Args:
        events: The event record, or NanoEvents.
        weights: A method, for the MET that `run` and `weights` give of it, from its variant for MET. Or one weight for
            each particle, which are used exactly as they are.
        calibration: A file from `calibrate`, for this method. The MET then follows the corrections
            of the jets above 15 GeV (type 1), and has a `significance`, and `JES` and `JER`, each `.up` and `.down`.
        data: As for `jets`.

    Example:
        >>> len(pu.met(events, pu.Puppi()).pt) == len(events)
        True
    """
    return met_records(*_reconstruct(events, weights, calibration, data))


def met_records(reconstruction: Reconstruction, calibration: Calibration | None) -> ak.Array:
    corrected = None if calibration is None else reconstruction.met_jets(calibration)

    def shifted(factor: Array | float) -> dict[str, Any]:
        vector = reconstruction.met(calibration, factor)
        columns = {"pt": np.hypot(*vector.T), "phi": np.arctan2(*vector.T[::-1]), "sumEt": reconstruction.sum_et}
        if corrected is not None:
            columns["significance"] = corrected.significance(vector, reconstruction.sum_et)
        return columns

    return _with_variations(MET, shifted, corrected)


def _reconstruct(
    events: Events | ak.Array,
    weights: Method | ak.Array,
    calibration: str | Path | Calibration | None,
    data: bool | None,
) -> tuple[Reconstruction, Calibration | None]:
    """With the calibration, once that is known not to be another method's."""
    events = as_events(events)
    loaded = None if calibration is None else Calibration.load(calibration)
    if is_method(weights):
        if loaded is not None:
            loaded.require_method(weights)
        return Reconstruction.of_method(events, name_of(weights), weights, "these events", data), loaded
    if isinstance(weights, type):
        raise UserError(f"Call the class to get a method: {weights.__name__}()")
    if loaded is not None and (method := origin(weights)) is not None:
        loaded.require_weights_of(method)
    return Reconstruction.of_weights(events, weights, data), loaded


def _with_variations(
    name: str, columns: Callable[[Array | float], dict[str, Any]], corrected: Corrected | None
) -> ak.Array:
    """Records of `columns(factor on each jet)`."""
    varied = {
        source: ak.zip({way: records(name, columns(factor)) for way, factor in ways.items()}, depth_limit=1)
        for source, ways in ({} if corrected is None else corrected.variations).items()
    }
    return records(name, columns(1.0) | varied)
