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
from coffea_pu.methods.calling import Method
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.record.particles import Array
from coffea_pu.storage import atomic

FORMAT_VERSION = 1
TAG = "CoffeaPU_V1"
COMPOUND = "L1L2L3Res"
_LEVELS = ("L1FastJet", "L2Relative", "L3Absolute", "L2L3Residual")
_JET_TYPES = {"gnn": "GNN", "puppi": "Puppi", "stored": "Puppi"}
_ABOUT = {"method", "configuration", "radius", "jet_type", "uses_area", "rho_range", "met_noise", "notes"}


def configuration(method: Method) -> str:
    """What decides a method's weights, the same on every machine. Of a user's own function it has only the name."""
    text = re.sub(r"GNN\(model=.*?, sha256=", "GNN(sha256=", repr(method))
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def jet_type(name: str, radius: float) -> str:
    """Such as `AK4PFGNN`."""
    return f"AK{10 * radius:g}PF".replace(".", "p") + _JET_TYPES.get(name, re.sub("[^A-Za-z0-9]", "", name))


@lru_cache(maxsize=16)
def _opened(packed: bytes) -> Any:
    import correctionlib

    return correctionlib.CorrectionSet.from_string(gzip.decompress(packed).decode())


@lru_cache(maxsize=16)
def _about(packed: bytes) -> dict[str, Any]:
    return json.loads(json.loads(gzip.decompress(packed))["description"])


@lru_cache(maxsize=16)
def _packed(content: bytes) -> bytes:
    return content if content.startswith(b"\x1f\x8b") else gzip.compress(content, 1, mtime=0)


@dataclass(frozen=True, repr=False)
class Calibration:
    """The file's content, which travels with a processor to its workers."""

    source: str
    packed: bytes

    @classmethod
    def of(cls, corrections: Mapping[str, tables.Node], about: Mapping[str, Any], source: str) -> Calibration:
        """From corrections named by their level. `L2L3Residual` is that of data; simulation's is 1."""
        unity = {"L3Absolute": tables.unity(), "L2L3Residual": tables.unity()}
        of_data = {level: (unity | dict(corrections))[level] for level in _LEVELS}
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
            version = calibration.about["coffea_pu_calibration"]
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

    def save(self, path: str | Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(self.packed if str(path).endswith(".gz") else gzip.decompress(self.packed))

    @property
    def about(self) -> dict[str, Any]:
        """The method, the radius, and what the derivation found."""
        return _about(self.packed)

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
        return self._correction(level, data).evaluate(*values) if len(values[0]) else np.empty(0)

    def outside(self, rho: Array) -> Array:
        """Whether these densities lie well beyond those of the events that it was derived from."""
        low, high = self.about["rho_range"]
        return (rho < 0.5 * low - 1) | (rho > 1.25 * high + 1)

    def require_radius(self, radius: float) -> None:
        if radius != self.radius:
            raise UserError(
                f"{self.source} calibrates jets of radius {self.radius:g}, not {radius:g}. "
                "Ask for that radius, or derive a calibration for this one."
            )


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
    found, radii = dict[tuple[str, float], Calibration](), list(radii)
    for calibration in calibrations:
        about = calibration.about
        names = [name for name, method in methods.items() if configuration(method) == about["configuration"]]
        if not names:
            asked = "; ".join(f"{name} = {configuration(method)}" for name, method in methods.items())
            raise UserError(
                f"{calibration.source} calibrates the method {about['method']} = {about['configuration']}, "
                f"but this job has {asked}. Each method and model needs its own calibration."
            )
        if len(names) > 1 and " at 0x" in repr(methods[names[0]]):
            raise UserError(
                f"{calibration.source} could be for any of {names}. Give each of their functions its own name."
            )
        if calibration.radius not in radii:
            calibration.require_radius(radii[0])
        for name in names:
            if (first := found.setdefault((name, calibration.radius), calibration)).packed != calibration.packed:
                raise UserError(f"{first.source} and {calibration.source} calibrate the same jets. Give one of them.")
    for (name, _), calibration in found.items():
        for radius in radii:
            found.get((name, radius), calibration).require_radius(radius)
    return found
