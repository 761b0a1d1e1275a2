"""Jets and MET as coffea objects, calibrated on request."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.calibration import pileup_id
from coffea_pu.calibration.corrected import Corrected, Variations
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration
from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.formats.partitions import partitionwise
from coffea_pu.methods.calling import Method, is_method, origin
from coffea_pu.methods.names import name_of
from coffea_pu.physics import area as areas
from coffea_pu.physics.behaviours import JET, MET, records
from coffea_pu.physics.composition import composition, jet_id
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
    of weights; `jetId`, with the bits 2 for tight and 4 for the lepton veto; and `rawFactor`, which is 1 − the
    uncorrected pT / `pt`.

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
        calibration: A file from `calibrate`, for this radius and this method. It corrects `pt` and `mass`, and smears
            simulation to the data's resolution. It adds `event_rho`, `puIdDisc`, and the same jets varied, each `.up`
            and `.down`: `JER`, `JES`, and the parts of that as `JES_<source>`.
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
    found, raw = clustered.jets, clustered.raw
    variations: Variations = {}
    columns: dict[str, Any]
    if calibration is None:
        columns = composition(events.flat, reconstruction.weights, clustered.constituents)
    else:
        columns, variations = _calibrated(reconstruction.corrected(calibration, min_pt), min_pt)
    columns["jetId"] = jet_id(found.eta, columns)
    if area:
        columns["area"] = clustered.areas
    if area or calibration:
        columns["event_rho"] = areas.rho(events)[found.event]
    if substructure:
        columns |= substructure_of(clustered.constituents, radius)
    if constituents:
        columns["constituents"] = clustered.constituents.vectors
        columns["constituent_index"] = clustered.constituents.particle - events.flat.offsets[found.event]

    def scaled(factor: Array | float) -> dict[str, Any]:
        pt, mass = found.pt * factor, found.mass * factor
        # As in NanoAOD. coffea's smearing seeds itself with pT's bits, and fails on half of all doubles.
        single = pt.astype(np.float32)
        return {"pt": single, "eta": found.eta, "phi": found.phi, "mass": mass, "rawFactor": 1 - raw.pt / pt} | columns

    return ak.unflatten(_with_variations(JET, scaled, 1.0, variations), np.diff(found.offsets))


def _calibrated(corrected: Corrected, min_pt: float) -> tuple[dict[str, Array], Variations]:
    """The columns and the variations of the jets that pass `min_pt`."""
    columns, order = dict(corrected.composition), corrected.smeared(min_pt)[1]
    if learnt := corrected.calibration.about.get("pileup_id"):
        columns["puIdDisc"] = pileup_id.discriminant(learnt["network"], pileup_id.features(corrected))

    def passing(by_name: Mapping[str, Array]) -> dict[str, Array]:
        return {name: values[order] for name, values in by_name.items()}

    return passing(columns), {source: passing(ways) for source, ways in corrected.variations.items()}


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
        calibration: A file from `calibrate`, for this method. A network's MET is then scaled to a response of 1, and
            any other follows the corrections of its jets (type 1). It has `rawPt`, `rawPhi`, a `significance`, the
            variations of the jets, and `MET_UnclusteredEnergy`, each `.up` and `.down`.
        data: As for `jets`.

    Example:
        >>> len(pu.met(events, pu.Puppi()).pt) == len(events)
        True
    """
    return met_records(*_reconstruct(events, weights, calibration, data))


def met_records(reconstruction: Reconstruction, calibration: Calibration | None) -> ak.Array:
    raw = reconstruction.met
    if calibration is None:
        flat = reconstruction.events.flat
        return records(MET, _polar(raw) | {"sumEt": flat.total(flat.pt * reconstruction.met_weights)})
    calibrated = reconstruction.calibrated_met(calibration)
    shared = {"sumEt": calibrated.sum_et} | {f"raw{name.title()}": values for name, values in _polar(raw).items()}

    def columns(vector: Array) -> dict[str, Any]:
        return _polar(vector) | shared | {"significance": calibrated.significance(vector)}

    return _with_variations(MET, columns, calibrated.nominal, calibrated.variations)


def _polar(vector: Array) -> dict[str, Array]:
    return {"pt": np.hypot(*vector.T), "phi": np.arctan2(*vector.T[::-1])}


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
    name: str, columns: Callable[[Any], dict[str, Any]], nominal: Array | float, variations: Variations
) -> ak.Array:
    """Records of `columns(nominal)`, which hold the same records of each variation."""
    varied = {
        source: ak.zip({way: records(name, columns(values)) for way, values in ways.items()}, depth_limit=1)
        for source, ways in variations.items()
    }
    return records(name, columns(nominal) | varied)
