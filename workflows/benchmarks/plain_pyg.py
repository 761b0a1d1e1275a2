"""The paper's network as one would first write it: cKDTree pairs, and a `MessagePassing` module.

This is the baseline of the benchmarks, and the oracle of the tests. It shares only parameter names with coffea_pu.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pu.deprecations import without_deprecations

with without_deprecations():
    from torch_geometric.nn import MessagePassing, global_mean_pool


def radius_edges(eta: Any, phi: Any, radius: float) -> Tensor:
    """Both directions of every pair within `radius`, around the cylinder."""
    from scipy.spatial import cKDTree

    points = np.stack([eta.astype(np.float64) + 50, (phi.astype(np.float64) + 2 * np.pi) % (2 * np.pi)], axis=1)
    pairs = torch.from_numpy(cKDTree(points, boxsize=[100, 2 * np.pi]).query_pairs(radius, output_type="ndarray").T)
    return torch.cat([pairs, pairs.flip(0)], dim=1)


class PlainLayer(MessagePassing):
    """Equations 3 to 6 of arXiv:2203.15823."""

    def __init__(self, inputs: int, outputs: int, aggr: str) -> None:
        super().__init__(aggr=aggr)
        self.edge_gate = nn.Linear(3 * inputs + 3, 1)
        self.node_gate = nn.Linear(4 * inputs + 3, 1)
        self.root = nn.Linear(inputs, outputs)
        self.aggregated = nn.Linear(3 * inputs + 3, outputs)

    def forward(self, h: Tensor, edge_index: Tensor, geometry: Tensor, event: Tensor | None) -> Tensor:
        means = global_mean_pool(h, event)
        h_g = means.expand(len(geometry), -1) if event is None else means[event[edge_index[1]]]
        m_v = self.propagate(edge_index, h=h, geometry=geometry, h_g=h_g)
        q = torch.sigmoid(self.node_gate(torch.cat([h, m_v], dim=1)))
        return torch.relu(q * self.root(h) + (1 - q) * self.aggregated(m_v))

    def message(self, h_j: Tensor, h_i: Tensor, geometry: Tensor, h_g: Tensor) -> Tensor:
        m_uv = torch.cat([h_j, h_i, geometry, h_g], dim=1)
        return torch.sigmoid(self.edge_gate(m_uv)) * m_uv


class PlainNetwork(nn.Module):
    def __init__(self, inputs: int = 4, width: int = 20, aggr: str = "sum") -> None:
        super().__init__()
        self.first, self.second = PlainLayer(inputs, width, aggr), PlainLayer(width, width, aggr)
        self.decide = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, x: Tensor, eta: Tensor, phi: Tensor, edge_index: Tensor, event: Tensor | None = None) -> Tensor:
        """The log odds of every particle. `event` numbers the events of a batch."""
        source, target = edge_index
        d_eta, d_phi = eta[source] - eta[target], (phi[source] - phi[target] + math.pi) % (2 * math.pi) - math.pi
        geometry = torch.stack([d_eta, d_phi, torch.hypot(d_eta, d_phi)], dim=1)
        h = self.second(self.first(x, edge_index, geometry, event), edge_index, geometry, event)
        return self.decide(h).squeeze(1)


def features(pt: Tensor, label: Tensor) -> Tensor:
    return torch.cat([pt.log().unsqueeze(1), nn.functional.one_hot(label.long(), 3)], dim=1)


def weigh_event(network: PlainNetwork, pt: Any, eta: Any, phi: Any, label: Any) -> Tensor:
    """One event's numpy arrays to its weights."""
    edges = radius_edges(eta, phi, 0.4)
    pt, eta, phi, label = map(torch.from_numpy, (pt, eta, phi, label))
    with torch.inference_mode():
        return torch.where(label == 2, network(features(pt, label), eta, phi, edges).sigmoid(), label == 1)
