"""The networks' per-particle inputs, by name. Each declares the columns that it reads.

Model files store these names, so a feature's arithmetic never changes: other arithmetic takes another name.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from coffea_pu.errors import UserError
from coffea_pu.nn.graph import Batch

Compute = Callable[[Batch], Tensor]
WHERE_TO_DEFINE = (
    "Import the module that defines it: in a command, with --import. If your script or notebook defines it, move it to "
    "a module of its own: workers import modules, but do not run your script."
)


class Feature(NamedTuple):
    compute: Compute
    columns: tuple[str, ...]


FEATURES: dict[str, Feature] = {}


def feature(*columns: str) -> Callable[[Compute], Compute]:
    """Register a function from a `Batch` to one number a particle as a feature, under the function's name.

    Define it in a module that the workers can import, in the subset of Python that TorchScript compiles.

    Args:
        columns: The fields of `events.particles` that it reads. `pt`, `eta`, `phi` and `label` are attributes of the
            batch, and the others are in `batch.columns`.

    Example:
        >>> @pu.extend.feature("time")
        ... def abs_time(batch: pu.extend.Batch):
        ...     return batch.columns["time"].abs().nan_to_num(0.0)
    """

    def register(compute: Compute) -> Compute:
        known = FEATURES.get(compute.__name__)
        if known is not None and known.compute.__module__ != compute.__module__:
            raise UserError(f"The feature {compute.__name__!r} is already defined in {known.compute.__module__}")
        FEATURES[compute.__name__] = Feature(compute, columns)
        return compute

    return register


class _One(nn.Module):
    def __init__(self, compute: Compute) -> None:
        super().__init__()
        self.compute = compute

    def forward(self, batch: Batch) -> Tensor:
        return self.compute(batch).float()


class Features(nn.Module):
    """The named features of every particle, one tensor each."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        if unknown := [name for name in names if name not in FEATURES]:
            raise UserError(f"The feature {unknown[0]!r} is not defined. {WHERE_TO_DEFINE}")
        self.names = list(names)
        self.each = nn.ModuleList(_One(FEATURES[name].compute) for name in names)

    def forward(self, batch: Batch) -> list[Tensor]:
        return [one(batch) for one in self.each]


# TorchScript sees no global numbers, so the labels are written out: 0 is PU, 1 is LV and 2 is unlabelled.


@feature("pt")
def log_pt(batch: Batch) -> Tensor:
    """ln(pT / GeV)."""
    return batch.pt.clamp(min=1e-3).log()


@feature("pt")
def bounded_log_pt(batch: Batch) -> Tensor:
    """ln(pT / GeV), for pT held between 0.05 and 200 GeV."""
    return batch.pt.clamp(0.05, 200.0).log()


@feature("eta")
def centred_abs_eta(batch: Batch) -> Tensor:
    """|η| from 0 to 5, as −2 to 2."""
    return batch.eta.abs().clamp(max=5.0) * 0.8 - 2


@feature("label")
def is_pu(batch: Batch) -> Tensor:
    return batch.label == 0


@feature("label")
def is_lv(batch: Batch) -> Tensor:
    return batch.label == 1


@feature("label")
def is_unlabelled(batch: Batch) -> Tensor:
    return batch.label == 2


@feature("label", "charge")
def is_loose(batch: Batch) -> Tensor:
    """A track that is in no vertex's fit."""
    return (batch.label == 2) & (batch.columns["charge"] != 0)


@feature("label", "pdgId")
def is_photon(batch: Batch) -> Tensor:
    """An unlabelled photon, or an electromagnetic deposit in CMS's forward calorimeter."""
    pdg_id = batch.columns["pdgId"]
    return (batch.label == 2) & ((pdg_id == 22) | (pdg_id == 2))


@feature("pdgId")
def is_lepton(batch: Batch) -> Tensor:
    pdg_id = batch.columns["pdgId"].abs()
    return (pdg_id == 11) | (pdg_id == 13)


@feature("label", "charge")
def track_charge(batch: Batch) -> Tensor:
    """The charge of a labelled track, and otherwise 0."""
    return batch.columns["charge"] * (batch.label != 2)


@feature("puppi")
def puppi_weight(batch: Batch) -> Tensor:
    """The weight of `Puppi(cuts=False)`."""
    return batch.columns["puppi"]


@feature("label", "charge", "dz")
def log_dz(batch: Batch) -> Tensor:
    """ln(|dz| / 0.3 cm) of a loose track, for |dz| held between 30 μm and 20 cm; 0 where there is none."""
    return (batch.columns["dz"].abs().nan_to_num(0.3).clamp(0.003, 20.0) / 0.3).log() * is_loose(batch)


@feature("label", "charge", "dz")
def dz_closeness(batch: Batch) -> Tensor:
    """1 / (1 + (dz / 0.15 cm)²) of a loose track; 0 where there is none."""
    return (1 / (1 + (batch.columns["dz"] / 0.15).square())).nan_to_num(0.0) * is_loose(batch)


@feature("label")
def in_other_fit(batch: Batch) -> Tensor:
    """A track in the fit of another vertex, which the network weighs all the same."""
    return (batch.label == 2) & (batch.columns.get("fitLabel", batch.label) == 0)


@feature("label", "charge", "fromPV")
def nearest_to_lv(batch: Batch) -> Tensor:
    """Of a loose track: 1 if CMS gives it to the leading vertex, −1 if to another, and 0 if that is not known."""
    from_pv = batch.columns["fromPV"].float()
    return ((from_pv >= 2).float() - ((from_pv >= 0) & (from_pv < 2)).float()) * is_loose(batch)


@feature("label", "charge", "pvAssocQuality")
def fits_its_vertex(batch: Batch) -> Tensor:
    """Of a loose track: 1 if it is compatible with the vertex that CMS gives it, −1 if not, and 0 if not known."""
    quality = batch.columns["pvAssocQuality"].float()
    return ((quality >= 4).float() - ((quality >= 0) & (quality < 4)).float()) * is_loose(batch)


@feature("label", "charge", "dxy")
def log_dxy(batch: Batch) -> Tensor:
    """ln(|dxy| / 0.03 cm) / 2 of a loose track, for |dxy| held between 30 μm and 3 cm; 0 where there is none."""
    return (batch.columns["dxy"].abs().nan_to_num(0.03).clamp(0.003, 3.0) / 0.03).log() * is_loose(batch) / 2
