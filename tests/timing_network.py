"""A user's module: a further column, a feature that reads it, and two networks that read the feature."""

import torch
from torch import Tensor

import coffea_pu as pu

pu.extend.register_column("time", masked=None)


@pu.extend.feature("time")
def in_time(batch: pu.extend.Batch) -> Tensor:
    return torch.exp(-batch.columns["time"].square())


class Pointwise(pu.extend.Network):
    def __init__(self, features: list[str]) -> None:
        super().__init__(features)
        self.output = torch.nn.Linear(len(features), 1)

    def forward(self, batch: pu.extend.Batch, queries: Tensor) -> Tensor:
        return 10 * self.output(torch.stack(self.features(batch), 1)[queries])[:, 0]


pu.extend.register_architecture("pointwise", Pointwise, features=["log_pt", "in_time"])
pu.extend.register_architecture("timed", "default", features=[*pu.GNN().about["architecture"]["features"], "in_time"])
