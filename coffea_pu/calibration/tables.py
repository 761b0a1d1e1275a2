"""Tables of numbers as correctionlib's nodes, with CMS's names for the inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from coffea_pu.record.particles import Array

Node = dict[str, Any]
_INPUTS = {
    "JetA": "The jet's active area",
    "JetEta": "The jet's pseudorapidity",
    "JetPt": "The jet's pT before this correction, in GeV",
    "Rho": "The median pT per unit area of all particles, as fixedGridRhoFastjetAll",
    "systematic": "nom, up or down",
    "RecoilPt": "The pT of the sum of all weighted particles but hard leptons and photons, in GeV",
    "component": "x or y",
    "NPV": "The number of good vertices",
    "species": "charged, photon, hadron or forward",
    "Pt": "The particle's pT before its weight, in GeV",
    "Eta": "The particle's pseudorapidity",
}
_TEXT = ("systematic", "component", "species")
_OF_PILEUP = ("JetEta", "JetPt", "Rho")
_PARTICLE_RESOLUTIONS = {
    "charged": "sqrt(pow(0.00009*x,2)+pow(0.0085,2)*cosh(y))",
    "photon": "sqrt(0.0009/(x*cosh(y))+0.000001)",
    "hadron": "(abs(y)<1.3)*min(0.25,sqrt(0.64/(x*cosh(y))+0.0025))+(abs(y)>=1.3)*min(0.3,sqrt(1/(x*cosh(y))+0.0016))",
    "forward": "min(1,sqrt(1/(x*cosh(y))+0.0025))",
}
_FAR = 1e9
_LINEAR = "([0]+[1]*log(max(x,1)))"
_BILINEAR = "([0]+[1]*log(max(x,1))+([2]+[3]*log(max(x,1)))*y)"
MIN_FACTOR = 1e-4
"""What is left of a jet that the offset exceeds, as in CMS."""


def inputs(names: Iterable[str]) -> list[Node]:
    return [
        {"name": name, "type": "string" if name in _TEXT else "real", "description": _INPUTS[name]} for name in names
    ]


def _numbers(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _formula(expression: str, variables: Sequence[str]) -> Node:
    return {"nodetype": "formula", "expression": expression, "parser": "TFormula", "variables": list(variables)}


def _transform(name: str, rule: Node, content: Node) -> Node:
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}


def _by_eta(edges: Array, content: Sequence[Any]) -> Node:
    binning = {"nodetype": "binning", "input": "JetEta", "edges": _numbers(edges), "content": content, "flow": "clamp"}
    return _transform("JetEta", _formula("abs(x)", ["JetEta"]), binning)


def _lines(nodes: Array, values: Array) -> tuple[Array, Array]:
    """Intercepts and slopes along the first axis: between the nodes, and level before the first and after the last."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    slope = np.diff(values, axis=0, prepend=values[:1], append=values[-1:])
    slope = slope / np.r_[1, np.diff(nodes), 1].reshape(shape)
    return np.concatenate([values[:1], values]) - slope * np.r_[0, nodes].reshape(shape), slope


def _interpolated(values: Array, pt: Array, rho: Array | None = None, *more: float, of: str = "JetPt") -> Node:
    """One η bin's values at the nodes, linear in ln pT and in ρ between them."""
    parameters, nodes = list(_lines(np.log(pt), values)), {of: pt}
    if rho is not None:
        (a, c), (b, d) = (_lines(rho, each.T) for each in parameters)
        parameters, nodes = [a.T, b.T, c.T, d.T], nodes | {"Rho": rho}
    rows = np.stack(parameters, axis=-1).reshape(-1, len(parameters))
    return {
        "nodetype": "multibinning",
        "inputs": list(nodes),
        "edges": [_numbers([-_FAR, *each, _FAR]) for each in nodes.values()],
        "content": [{"nodetype": "formularef", "index": 0, "parameters": _numbers([*row, *more])} for row in rows],
        "flow": "clamp",
    }


def _correction(names: Sequence[str], data: Node | float, *formulas: Node) -> Node:
    output = {"name": "correction", "type": "real"}
    return {"version": 1, "inputs": inputs(names), "output": output, "generic_formulas": list(formulas), "data": data}


def unity() -> Node:
    return _correction(["JetEta", "JetPt"], 1.0)


def against_pt(eta: Array, pt: Array, values: Array) -> Node:
    """From values by |η| bin and pT node."""
    data = _by_eta(eta, [_interpolated(row, pt) for row in values])
    return _correction(["JetEta", "JetPt"], data, _formula(_LINEAR, ["JetPt"]))


def against_pileup(eta: Array, pt: Array, rho: Array, values: Array) -> Node:
    """From values by |η| bin, pT node and ρ node."""
    data = _by_eta(eta, [_interpolated(row, pt, rho) for row in values])
    return _correction(_OF_PILEUP, data, _formula(_BILINEAR, ["JetPt", "Rho"]))


def uncertainty(eta: Array, pt: Array, rho: Array, values: Array) -> Node:
    """As `against_pileup`, or from values that are the same at every ρ. coffea gives all sources the same inputs."""
    if values.ndim == 3:
        return against_pileup(eta, pt, rho, values)
    return against_pt(eta, pt, values) | {"inputs": inputs(_OF_PILEUP)}


def after_offset(eta: Array, pt: Array, rho: Array, values: Array, share: Array) -> Node:
    """Subtract `share`·ρA in each |η| bin, then multiply by `values`, whose nodes are in the subtracted pT."""
    variables = ["JetPt", "Rho", "JetA"]
    content = [
        _transform("JetPt", _formula(f"x-{part:.6f}*y*z", variables), _interpolated(row, pt, rho, round(part, 6)))
        for row, part in zip(values, share, strict=True)
    ]
    factor = _formula(f"max({MIN_FACTOR},{_BILINEAR}*x/max(x+[4]*y*z,1e-9))", variables)
    return _correction(["JetA", "JetEta", "JetPt", "Rho"], _by_eta(eta, content), factor)


def _category(name: str, content: Mapping[str, Any]) -> Node:
    return {"nodetype": "category", "input": name, "content": [{"key": k, "value": v} for k, v in content.items()]}


def scale_factor(eta: Array, pt: Array, factor: Array, error: Array) -> Node:
    """From the factor and its error, by |η| bin and pT node."""
    signs = {"nom": 0, "up": 1, "down": -1}
    content = {key: against_pt(eta, pt, factor + sign * error)["data"] for key, sign in signs.items()}
    return _correction(
        ["JetEta", "JetPt", "systematic"], _category("systematic", content), _formula(_LINEAR, ["JetPt"])
    )


def recoil_factor(pt: Array, rho: Array, values: Array) -> Node:
    """From values by pT node and ρ node."""
    names = ["RecoilPt", "Rho"]
    return _correction(names, _interpolated(values, pt, rho, of=names[0]), _formula(_BILINEAR, names))


def met_shift(lines: Array, vertices: tuple[float, float]) -> Node:
    """From an intercept and a slope for each of x and y. It is level beyond this range of vertices."""
    held = "min(max(x,{:.4f}),{:.4f})".format(*vertices)
    content = {
        component: _formula(f"({intercept:.6f})+({slope:.6f})*{held}", ["NPV"])
        for component, (intercept, slope) in zip("xy", lines, strict=True)
    }
    return _correction(["component", "NPV"], _category("component", content))


def unclustered_energy() -> Node:
    """The particles' relative resolutions, by which CMSSW's `runMETCorrectionsAndUncertainties.py` shifts them."""
    content = {species: _formula(text, ["Pt", "Eta"]) for species, text in _PARTICLE_RESOLUTIONS.items()}
    return _correction(["species", "Pt", "Eta"], _category("species", content))
