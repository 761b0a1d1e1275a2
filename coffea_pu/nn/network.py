"""What every architecture provides."""

import torch
from torch import Tensor, nn

from coffea_pu.labels import LV, PU, UNLABELLED
from coffea_pu.nn.graph import Batch, Graph, connect


class Network(nn.Module):
    """A network gives the log odds that each queried particle comes from the leading vertex."""

    # TorchScript sees a module's constants, but not Python's globals.
    __constants__ = ("PU", "LV", "UNLABELLED")
    PU, LV, UNLABELLED = PU, LV, UNLABELLED

    def __init__(self, radii: list[float], features: list[str]) -> None:
        super().__init__()
        if not all(0.01 <= radius <= 2 for radius in radii):
            raise ValueError(f"radii must lie between 0.01 and 2, got {radii}")
        self.radii = [float(radius) for radius in radii]
        """How far a source of each tier reaches."""
        self.features = features
        """The definition of each input, as stored in the model file."""
        self.needs_puppi = needs_puppi(features)

    @torch.jit.export
    def plan(self, batch: Batch, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Each particle's tier as a source, and the particles that need their neighbours, the queries first."""
        raise NotImplementedError

    def forward(self, batch: Batch, graph: Graph, count: int) -> Tensor:
        """The log odds of the graph's first `count` targets."""
        raise NotImplementedError

    @torch.jit.export
    def weigh(self, batch: Batch, queries: Tensor, log_odds: Tensor) -> Tensor:
        """The queries' weights."""
        return torch.sigmoid(log_odds)


def needs_puppi(features: list[str]) -> bool:
    return any(feature.startswith("PUPPI") for feature in features)


def log_odds(network: Network, batch: Batch, queries: Tensor) -> Tensor:
    """Build the graph that `network` needs for these particles, and run it."""
    tier, targets = network.plan(batch, queries)
    return network(batch, connect(batch, tier, network.radii, targets), len(queries))


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with ReLU between them."""
    layers: list[nn.Module] = []
    for index in range(1, len(widths)):
        layers += [nn.Linear(widths[index - 1], widths[index]), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
