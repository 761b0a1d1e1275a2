"""Events as PyTorch Geometric graphs, for users who bring their own model."""

from typing import Any

import awkward as ak
import numpy as np
import torch

from coffea_pu.deprecations import without_deprecations
from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.kernels import neighbours
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn.model_file import Model
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import wrap_phi


def to_pyg(events: Events | ak.Array, radius: float = 0.4, *, truth: bool = False) -> list[Any]:
    """One `torch_geometric.data.Data` an event, with a node for each particle in the file's order.

    `features` has the inputs of the default network, in the order of `GNN().about["architecture"]["features"]`. `x`
    has the paper's: ln pT, is PU track, is LV track, is unlabelled. `pos` is (η, φ), and `edge_attr` is (Δη, Δφ, ΔR)
    from target to source. `pt`, `charge`, `pdg_id` and `label` are there too, and `dz`, `dxy`, `fromPV` and
    `pvAssocQuality`, which are NaN where the input has none. Edges wrap around φ, and no neighbour is dropped. A slot
    with zero pT has no edges.

    Args:
        events: The event record, or NanoEvents.
        radius: Particles within this ΔR are joined.
        truth: Also give `y`, the true hard fraction.

    Example:
        >>> pu.to_pyg(events, radius=0.3)[0].x.shape[1]
        4
    """
    with without_deprecations():
        from torch_geometric.data import Data

    if not 0.01 <= radius <= 2:
        raise UserError(f"radius must lie between 0.01 and 2, got {radius}")
    events = as_events(events)
    flat, live = events.flat, events.flat.pt > 0
    default = Model.load("default").network()
    batch = default.relabelled(network_inputs(events, default.columns))
    columns = {
        "features": torch.stack(default.features(batch), 1).numpy(),
        **{name: batch.columns[name].float().numpy() for name in ("dz", "dxy", "fromPV", "pvAssocQuality")},
        "x": np.stack(
            [np.log(np.maximum(flat.pt, 1e-3)), *(events.label == label for label in (PU, LV, UNLABELLED))], 1
        ),
        "pos": np.stack([flat.eta, flat.phi], 1),
        "pt": flat.pt,
        "charge": flat.charge,
        "pdg_id": flat.pdg_id,
        "label": events.label,
    }
    if truth:
        if events.hard_fraction is None:
            raise UserError("These events have no per-particle truth")
        columns["y"] = events.hard_fraction
    graphs = []
    for start, stop in zip(flat.offsets[:-1], flat.offsets[1:], strict=True):
        span = slice(start, stop)
        targets, event = np.flatnonzero(live[span]).astype(np.int32), np.zeros(stop - start, np.int32)
        found = neighbours.search(
            flat.eta[span], flat.phi[span], event, live[span].astype(np.int8) - 1, [radius], targets
        )
        pairs = np.stack([found.source, targets[found.target]]).astype(np.int64)
        d_eta, d_phi = (np.subtract(*column[span][pairs]) for column in (flat.eta, flat.phi))
        graphs.append(
            Data(
                edge_index=torch.from_numpy(pairs),
                edge_attr=torch.from_numpy(np.stack([d_eta, wrap_phi(d_phi), found.delta_r], 1)),
                **{name: torch.tensor(values[span]) for name, values in columns.items()},
            )
        )
    return graphs
