"""The default network as one would first write it: cKDTree pairs, `MessagePassing`, and every round for every particle.

This is the tests' oracle. It takes a model's tensors by name, and shares no code with coffea_pu.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from workflows.benchmarks.plain_pyg import MessagePassing, radius_edges


class RadialSums(MessagePassing):
    def forward(self, table: Tensor, reach: Tensor, edge_index: Tensor, delta_r: Tensor) -> Tensor:
        return self.propagate(edge_index, table=table, reach=reach[:, None], delta_r=delta_r[:, None]).log1p()

    def message(self, table_j: Tensor, reach_j: Tensor, delta_r: Tensor) -> Tensor:
        x = (delta_r / reach_j) ** 2
        kernels = [(1 - x).relu() ** 2 / (1 + 1600 * x), *((1 - scale * x).relu() ** 2 for scale in (16, 4, 1))]
        return torch.cat([kernel * table_j for kernel in kernels], dim=1)


def _ramp(values: Tensor, edges: list[float]) -> Tensor:
    return ((values - edges[0]) / (edges[1] - edges[0])).clamp(0, 1)


def weigh_event(tensors: Mapping[str, Tensor], settings: Mapping[str, Any], columns: Mapping[str, Any]) -> Tensor:
    """One event's numpy columns, with pT > 0, to its weights for jets and for MET."""

    def linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, tensors[f"{name}.weight"], tensors.get(f"{name}.bias"))

    pt, eta, phi, label, charge, pdg_id = (
        torch.tensor(columns[name]) for name in ("pt", "eta", "phi", "label", "charge", "pdgId")
    )
    dz, dxy, from_pv, quality = (
        torch.tensor(columns[name]).float() if name in columns else torch.full_like(pt, torch.nan)
        for name in ("dz", "dxy", "fromPV", "pvAssocQuality")
    )
    lepton = (pdg_id.abs() == 11) | (pdg_id.abs() == 13)
    kept_lepton = lepton & (charge != 0) & (pt > settings["lepton_pt"])
    doubted = (label == 0) & (dz.abs() < settings["doubt"]) & ~kept_lepton
    lv = (label == 1) | kept_lepton
    unlabelled = ((label == 2) | doubted) & ~lv
    pu = ~lv & ~unlabelled
    photon, loose = unlabelled & ((pdg_id == 22) | (pdg_id == 2)), unlabelled & (charge != 0)

    def of_loose(values: Tensor, column: Tensor) -> Tensor:
        return torch.where(loose & ~column.isnan(), values, 0)

    log_pt = pt.clamp(0.05, 200).log()
    closeness = of_loose(1 / (1 + (dz / 0.15) ** 2), dz)
    features = torch.stack(
        [
            log_pt,
            photon,
            loose,
            closeness,
            of_loose((dz.abs().clamp(0.003, 20) / 0.3).log(), dz),
            eta.abs().clamp(max=5) * 0.8 - 2,
            lepton,
            doubted,
            of_loose(torch.where(from_pv >= 2, 1.0, -1.0), from_pv),
            of_loose(torch.where(quality >= 4, 1.0, -1.0), quality),
            of_loose((dxy.abs().clamp(0.003, 3) / 0.03).log() / 2, dxy),
        ],
        dim=1,
    )

    ring, soft = (2 * eta.abs()).long().clamp(max=10), log_pt.clamp(max=2)
    species = torch.stack([pu, lv, unlabelled & ~photon & ~loose, photon & ~loose, loose], dim=1).float()
    count, mean, square = (functional.one_hot(ring, 11).T.float() @ (species * soft[:, None] ** n) for n in range(3))
    moments = torch.stack([count.log1p() / 2 - 1, 2 * mean / (count + 2), square / (count + 2)], dim=2).flatten(1)
    e = (linear("rings.embed", moments) + tensors["rings.place"]).relu()
    rings = linear("rings.output.2", linear("rings.output.0", torch.cat([e, e.mean(0).expand_as(e)], dim=1)).relu())
    r_first, r_deep = rings[ring].split(settings["widths"], dim=1)

    (far, near, deep), sums = settings["radii"], RadialSums()
    edges = radius_edges(columns["eta"], columns["phi"], max(settings["radii"]))
    d_phi = phi[edges[0]] - phi[edges[1]]
    delta_r = torch.hypot(eta[edges[0]] - eta[edges[1]], torch.atan2(d_phi.sin(), d_phi.cos()))
    channels = [
        lv * pt,
        lv,
        pu * pt,
        closeness * pt,
        photon * pt,
        (unlabelled & ~photon) * pt,
        unlabelled,
        unlabelled * pt**2,
    ]
    x = torch.cat([features, sums(torch.stack(channels, dim=1), torch.where(lv, far, near), edges, delta_r)], dim=1)
    h = linear("second", (linear("first", x) + r_first).relu()).relu()
    z = linear("output", h)[:, 0] - 2
    gate = _ramp(z.sigmoid() * pt, settings["gate"]) * unlabelled

    s = (linear("widen", torch.cat([x, h], dim=1)) + r_deep).relu()
    for name in (f"rounds.{number}" for number in range(settings["rounds"])):
        table = linear(f"{name}.gate", s).sigmoid() * (gate * z.sigmoid() * pt)[:, None]
        s = (
            s
            + linear(f"{name}.update", torch.cat([s, sums(table, torch.full_like(pt, deep), edges, delta_r)], 1)).relu()
        )
        z = z + gate * linear(f"{name}.output", s)[:, 0]
    rise = _ramp(pt, settings["floor"])
    floor = 3 * rise**2 - 2 * rise**3
    probability = z.sigmoid() * _ramp(z.sigmoid() * pt.sqrt(), settings["negligible"])
    w = torch.where(unlabelled, floor + (1 - floor) * probability, lv)

    met, fixed = settings["met"], w.detach()
    gate, kept_pt, other = _ramp(fixed * pt, met["gate"]), fixed * pt, unlabelled & ~photon & ~loose
    channels = [lv * pt, lv, photon * kept_pt, loose * kept_pt, other * kept_pt, unlabelled * fixed]
    noise = (1 - fixed) * kept_pt
    table = torch.stack([*channels, noise, noise * pt], dim=1) * gate[:, None]
    nearby = sums(table, torch.full_like(pt, met["radius"]), edges, delta_r)
    y = torch.cat([features, torch.stack([fixed, lv], 1), table.sum(0).log1p().expand_as(table), nearby], 1)
    y = (y - tensors["met.centre"]) / tensors["met.spread"]
    hidden = (linear("met.first", y) + linear("met.of_ring", rings.detach() / 3)[ring]).relu()
    z = linear("met.output.2", linear("met.output.0", hidden).relu())[:, 0]
    room = ~kept_lepton / (1 + (pt / met["soft_pt"]) ** 2)
    return torch.stack([w, fixed * (1 + gate * room * (3 * (z - math.log(2)).sigmoid() - 1))])
