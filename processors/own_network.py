"""A PyTorch Geometric network of your own, for `--import`. docs/extending.md trains it and scores it."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import ResGatedGraphConv

import coffea_pu as pu


class Gated(pu.extend.Network):
    objectives = ("flow", "decays", "mixing", "balance")

    def __init__(self, features: list[str], width: int, radius: float) -> None:
        super().__init__(features, [radius])
        self.embed = nn.Sequential(nn.Linear(len(features), width), nn.ReLU(), nn.Linear(width, width))
        self.rounds = nn.ModuleList(ResGatedGraphConv(width, width, edge_dim=3) for _ in range(2))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, batch: pu.extend.Batch, queries: Tensor) -> Tensor:
        edge_index, edge_attr = self.edges(batch)
        x = self.embed(torch.stack(self.features(batch), 1))
        for layer in self.rounds:
            x = x + self.norm(layer(x, edge_index, edge_attr)).relu()
        return self.output(x[queries]).squeeze(1) - 2  # most particles are pileup


features = [*pu.GNN().about["architecture"]["features"], "is_lv", "is_pu"]
pu.extend.register_architecture("gated", Gated, features=features, width=16, radius=0.2)
