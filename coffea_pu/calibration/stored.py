"""A calibration as a correctionlib file: its names, what it says of itself, and reading it."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu.calibration import tables
from coffea_pu.errors import UserError
from coffea_pu.methods import identity
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import CLASSES, former_defaults
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.storage import atomic

FORMAT_VERSION = 2
TAG = "CoffeaPU_V1"
COMPOUND = "L1L2L3Res"
TYPE_1, BY_RESPONSE = "Type1MET", "ScaledMET"
"""The two forms of a calibrated MET. Their names start those of their corrections."""
_LEVELS = ("L1FastJet", "L2Relative", "L3Absolute", "L2L3Residual")
_JET_TYPES = {"gnn": "GNN", "puppi": "Puppi", "stored": "Puppi"}
_ABOUT = {"method", "identity", "radius", "jet_type", "uses_area", "rho_range", "met", "notes"}


def jet_type(name: str, radius: float) -> str:
    """Such as `AK4PFGNN`."""
    return f"AK{10 * radius:g}PF".replace(".", "p") + _JET_TYPES.get(name, re.sub("[^A-Za-z0-9]", "", name))


@lru_cache(maxsize=16)
def _opened(packed: bytes) -> Any:
    import correctionlib

    return correctionlib.CorrectionSet.from_string(gzip.decompress(packed).decode())


@lru_cache(maxsize=16)
def _about(packed: bytes) -> dict[str, Any]:
    about = json.loads(json.loads(gzip.decompress(packed))["description"])
    if about["coffea_pu_calibration"] == 1:
        about["identity"] = identity.from_repr(about["configuration"])
        about["met"] = {TYPE_1: {"noise": about["met_noise"]}}
    return about


@lru_cache(maxsize=16)
def _packed(content: bytes) -> bytes:
    return content if content.startswith(b"\x1f\x8b") else gzip.compress(content, 1, mtime=0)


@dataclass(frozen=True, repr=False)
class Calibration:
    """The file's content, which travels with a processor to its workers."""

    source: str
    packed: bytes

    @classmethod
    def of(
        cls,
        corrections: Mapping[str, tables.Node],
        about: Mapping[str, Any],
        source: str,
        for_data: Mapping[str, tables.Node] = {},
    ) -> Calibration:
        """From corrections named by their level. Data gets simulation's jet corrections, and those `for_data`."""
        unity = {"L3Absolute": tables.unity(), "L2L3Residual": tables.unity()}
        of_data = {level: (unity | dict(corrections))[level] for level in _LEVELS} | dict(for_data)
        names = {kind: f"{TAG}_{kind}_{{}}_{about['jet_type']}".format for kind in ("MC", "DATA")}
        content = {
            "schema_version": 2,
            "description": json.dumps({"coffea_pu_calibration": FORMAT_VERSION, **about}),
            "corrections": [
                {"name": names[kind](level), **correction}
                for kind, levels in (("MC", {**corrections, **unity}), ("DATA", of_data))
                for level, correction in levels.items()
            ],
            "compound_corrections": [
                {
                    "name": name(COMPOUND),
                    "inputs": corrections["L1FastJet"]["inputs"],
                    "output": corrections["L1FastJet"]["output"],
                    "inputs_update": ["JetPt"],
                    "input_op": "*",
                    "output_op": "*",
                    "stack": list(map(name, _LEVELS)),
                }
                for name in names.values()
            ],
        }
        return cls(source, _packed(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()))

    @classmethod
    def load(cls, path: str | Path | Calibration) -> Calibration:
        if isinstance(path, Calibration):
            return path
        try:
            calibration = cls(str(path), _packed(Path(path).read_bytes()))
            version = calibration.version
            if version <= FORMAT_VERSION:
                if lacking := _ABOUT - calibration.about.keys():
                    raise KeyError(*lacking)
                for level in (COMPOUND, "L1RC", "PtResolution", "ScaleFactor", "Total"):
                    calibration._correction(level, False)
                return calibration
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise UserError(f"{path}: cannot be read ({error.strerror})") from error
        except (OSError, EOFError, zlib.error, RuntimeError, ValueError, LookupError, TypeError) as error:
            raise UserError(
                f"{path}: not a file of `coffea-pu calibrate`, or a damaged one. "
                "The experiment's own corrections do not hold for jets of other weights."
            ) from error
        raise UserError(f"{path}: calibration format {version} is newer than this coffea-pu. Upgrade it.")

    def with_about(self, more: Mapping[str, Any]) -> Calibration:
        content = json.loads(gzip.decompress(self.packed))
        content["description"] = json.dumps(self.about | dict(more))
        return Calibration(self.source, _packed(json.dumps(content, separators=(",", ":")).encode()))

    def save(self, path: str | Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(self.packed if str(path).endswith(".gz") else gzip.decompress(self.packed))

    @property
    def about(self) -> dict[str, Any]:
        """The method, the radius, and what the derivation found."""
        return _about(self.packed)

    @property
    def version(self) -> int:
        return self.about["coffea_pu_calibration"]

    @property
    def radius(self) -> float:
        return self.about["radius"]

    def __repr__(self) -> str:
        digest = hashlib.sha256(gzip.decompress(self.packed)).hexdigest()[:16]
        return f"Calibration({self.source!r}, method={self.about['method']!r}, radius={self.radius}, sha256={digest!r})"

    def _correction(self, level: str, data: bool) -> Any:
        corrections = _opened(self.packed)
        name = f"{TAG}_{'DATA' if data else 'MC'}_{level}_{self.about['jet_type']}"
        return corrections.compound[name] if level == COMPOUND else corrections[name]

    def evaluate(self, level: str, *values: Array | str, data: bool = False) -> Array:
        """In every correction, the second input is an array."""
        return self._correction(level, data).evaluate(*values) if len(values[1]) else np.empty(0)

    def uncertainty(self, source: str, eta: Array, pt: Array, rho: Array) -> Array:
        """Of the scale, relative. Format 1 knows of no pileup there."""
        return self.evaluate(source, eta, pt) if self.version == 1 else self.evaluate(source, eta, pt, rho)

    def outside(self, rho: Array) -> Array:
        """Whether these densities lie well beyond those of the events that it was derived from."""
        low, high = self.about["rho_range"]
        return (rho < 0.5 * low - 1) | (rho > 1.25 * high + 1)

    def treats_as_data(self, events: Events) -> bool:
        if events.is_data is None and "residual" in self.about and len(events.label):
            raise UserError(
                f"{self.source} has a residual correction for data, but nothing tells whether these events are data or "
                "simulation. Keep the branch `run` in the file, or give from_arrays is_data=, or jets and met data=."
            )
        return bool(events.is_data)

    def is_for(self, method: Method, variants: bool = True) -> bool:
        """With `variants`, a method and its variant for MET count as one."""
        return _alike(self.about["identity"], identity.identity(method), variants)

    def require_method(self, method: Method) -> None:
        if not self.is_for(method):
            raise self.other_method(identity.shown(identity.identity(method)))

    def require_weights_of(self, method: Method) -> None:
        """A function of the user's may hand on the weights of one of our methods. Format 1 does not record which."""
        unrecorded = "hands_on" not in self.about and self.about["identity"]["type"] not in CLASSES
        handed_on = (_alike(each, identity.identity(method), True) for each in self.about.get("hands_on", ()))
        if not (unrecorded or any(handed_on)):
            self.require_method(method)

    def other_method(self, found: str) -> UserError:
        return UserError(
            f"{self.source} calibrates the method {self.about['method']} = {identity.shown(self.about['identity'])}, "
            f"not {found}. Each method and model needs its own calibration.{self._how_to_ask()}"
        )

    def _how_to_ask(self) -> str:
        """For the calibration of a method whose defaults have changed since."""
        for name, method in former_defaults().items():
            if self.is_for(method):
                return f" This one goes with {name}."
        stored = self.about["identity"]
        if stored["type"] == "Puppi" and "photon_pt" not in stored:
            return " This one is from before tune v18: give its settings to dataclasses.replace(Puppi.cms_v15(), ...)."
        return ""

    def require_input(self, events: Events) -> None:
        """The kind of input must be the one that it saw, and the acceptance that either of the two was told."""
        if (kind := self.about.get("kind")) and events.kind not in (None, kind):
            raise UserError(
                f"{self.source} was derived on input from {kind}, and does not hold for these events from "
                f"{events.kind}. Derive a calibration from simulation of their kind."
            )
        for name, recorded in self.about.get("acceptance", {}).items():
            values = getattr(events, name)[events.flat.counts > 0]
            stated = recorded["given"] or (name == "tracker_eta" and name not in events.estimated)
            if stated and len(values) and not np.isclose(values[:, None], recorded["values"]).any():
                raise UserError(
                    f"{self.source} was derived with {name} = {' or '.join(map('{:g}'.format, recorded['values']))}, "
                    f"but these events have {values[0]:g}. Give them the same, or derive a calibration for theirs."
                )

    def require_radius(self, radius: float) -> None:
        if radius != self.radius:
            raise UserError(
                f"{self.source} calibrates jets of radius {self.radius:g}, not {radius:g}. "
                "Ask for that radius, or derive a calibration for this one."
            )


def _alike(stored: identity.Identity, current: identity.Identity, variants: bool) -> bool:
    pairs = [(stored, current), (identity.for_met(stored), current), (stored, identity.for_met(current))]
    return any(identity.same(*pair) for pair in pairs[: 3 if variants else 1])


Calibrations = str | Path | Calibration | Iterable[str | Path | Calibration] | None


def load_all(calibrations: Calibrations) -> tuple[Calibration, ...]:
    if calibrations is None:
        return ()
    return tuple(
        map(Calibration.load, [calibrations] if isinstance(calibrations, str | Path | Calibration) else calibrations)
    )


def radii_of(calibrations: Calibrations) -> tuple[float, ...]:
    """The radii of a job that names none."""
    return tuple(dict.fromkeys(each.radius for each in load_all(calibrations))) or (DEFAULT_RADIUS,)


def assign(
    calibrations: Iterable[Calibration], methods: Mapping[str, Method], radii: Iterable[float]
) -> dict[tuple[str, float], Calibration]:
    """Each file by the name of its method and its radius. A method has one for every radius, or none."""
    found: dict[tuple[str, float], Calibration] = {}
    shared: dict[tuple[str, float], Calibration] = {}  # with a variant for MET, unless that has a file of its own
    radii = list(radii)
    for calibration in calibrations:
        names = [name for name, method in methods.items() if calibration.is_for(method)]
        described = {name: identity.identity(method) for name, method in methods.items()}
        if not names:
            raise calibration.other_method("; ".join(f"{n} = {identity.shown(each)}" for n, each in described.items()))
        exact = [name for name in names if calibration.is_for(methods[name], variants=False)]
        if not all(identity.same(described[exact[0]], described[name]) for name in exact):
            raise UserError(f"{calibration.source} could be for any of {exact}. Give each function its own name.")
        if calibration.radius not in radii:
            calibration.require_radius(radii[0])
        shared |= {(name, calibration.radius): calibration for name in names}
        for name in exact:
            if (first := found.setdefault((name, calibration.radius), calibration)).packed != calibration.packed:
                raise UserError(f"{first.source} and {calibration.source} calibrate the same jets. Give one of them.")
    found = shared | found
    for (name, _), calibration in found.items():
        for radius in radii:
            found.get((name, radius), calibration).require_radius(radius)
    return found
