"""coffea's behaviours for our jets and MET."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import vector

JET, MET = "WeightedJet", "WeightedMET"
behavior: dict[Any, Any] = dict(vector.behavior)


@ak.mixin_class(behavior)
class WeightedJet(vector.PtEtaPhiMLorentzVector):
    """To `vector`, τ is the mass and `tau2` its square. Here that name is NanoAOD's."""

    @property
    def tau2(self) -> Any:
        if "tau2" not in self.fields:
            raise AttributeError("tau2 needs pu.jets(..., substructure=True). The mass squared is mass2.")
        return self["tau2"]

    @property
    def mass2(self) -> Any:
        return super().tau2

    m2 = M2 = mass2


@ak.mixin_class(behavior)
class WeightedMET(vector.PolarTwoVector):
    """Missing transverse momentum."""


def _with_any_vector(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """coffea and `vector` list the pairs of record names that can be added; ours add to all that have coordinates."""
    records = [item for item in inputs if isinstance(item, ak.Array) and item.fields]
    if method != "__call__" or not all(hasattr(item, "to_xy") for item in records):
        return NotImplemented
    flat = not all(hasattr(item, "t") for item in records)
    names = ("x", "y") if flat else ("x", "y", "z", "t")

    def plain(item: Any) -> Any:
        if not any(item is record for record in records):
            return item
        columns = {name: getattr(item, name) for name in names}
        return ak.zip(columns, with_name="Momentum2D" if flat else "Momentum4D", behavior=behavior)

    result = ufunc(*map(plain, inputs), **kwargs)
    return ak.with_name(result, "TwoVector" if flat else "LorentzVector") if result.fields else result


for _name, _parent, _own in ((JET, "PtEtaPhiMLorentzVector", "4D"), (MET, "PolarTwoVector", "2D")):
    behavior[np.ufunc, _name] = _with_any_vector
    # A rotated or boosted jet keeps its fields, so it has to stay a jet for `tau2` to keep its meaning.
    for _class in (behavior[_name], behavior["*", _name]):
        for _size in ("2D", "3D", "4D"):
            _inherited = getattr(behavior["*", _parent], f"ProjectionClass{_size}")
            setattr(_class, f"ProjectionClass{_size}", behavior["*", _name] if _size == _own else _inherited)
        _class.MomentumClass = behavior["*", _name]


def records(name: str, columns: Mapping[str, Any]) -> ak.Array:
    """Flat columns as records with these behaviours."""
    return ak.zip(dict(columns), depth_limit=1, with_name=name, behavior=behavior)
