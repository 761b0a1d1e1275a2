"""A PyTorch Geometric model of your own, trained on masked tracks and run as a method beside PUPPI.

python processors/own_pyg_model.py train.root test.root
"""

import argparse
from typing import Any

import awkward as ak
import torch
from coffea import processor
from coffea.nanoevents import BaseSchema
from torch_geometric.nn import GraphSAGE

import coffea_pu as pu


class MyMethod:
    """Any callable from events to one weight a particle is a method."""

    def __init__(self) -> None:
        self.network = GraphSAGE(in_channels=4, hidden_channels=16, num_layers=2, out_channels=1, aggr="max")

    def fit(self, events: pu.Events, epochs: int) -> None:
        optimiser = torch.optim.Adam(self.network.parameters(), 0.01)
        for graph in pu.to_pyg(events, radius=0.3) * epochs:
            masked = (graph.label != pu.UNLABELLED) & (torch.rand(graph.num_nodes) < 0.1)
            if masked.any():
                x = graph.x.clone()
                x[masked, 1:] = torch.tensor([0.0, 0.0, 1.0])  # now they look like neutrals
                logits = self.network(x, graph.edge_index)[masked, 0]
                optimiser.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(
                    logits, (graph.label[masked] == pu.LV).float()
                ).backward()
                optimiser.step()

    @torch.inference_mode()
    def __call__(self, events: pu.Events) -> ak.Array:
        weights = [torch.empty(0)]
        for graph in pu.to_pyg(events, radius=0.3):
            probability = self.network(graph.x, graph.edge_index)[:, 0].sigmoid()
            weights.append(
                torch.where(graph.label == pu.UNLABELLED, probability * (graph.pt > 0), graph.label == pu.LV)
            )
        return ak.unflatten(torch.cat(weights).numpy(), ak.num(events.particles))


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=5)
    settings = parser.parse_args(arguments)
    torch.manual_seed(0)
    mine = MyMethod()
    mine.fit(pu.read(settings.train, entry_stop=300), settings.epochs)
    job = pu.PileupProcessor({"mine": mine, "puppi": pu.Puppi()}, per_particle=True)
    runner = processor.Runner(processor.IterativeExecutor(), schema=BaseSchema, chunksize=100)
    results = pu.Results(runner({"test": [settings.test]}, job, treename="Events"))
    print(results)
    return results


if __name__ == "__main__":
    main()
