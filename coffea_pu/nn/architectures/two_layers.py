"""The networks of arXiv:2203.15823 and of its slides: two rounds of messages on a radius graph, then a perceptron."""

import torch
from torch import Tensor, nn

from coffea_pu.deprecations import without_deprecations
from coffea_pu.nn.architectures.edge_kernels import EdgeKernels
from coffea_pu.nn.graph import Batch, Graph, run_sums, segment_sum
from coffea_pu.nn.network import Network, perceptron


class GatedLayer(nn.Module):
    """Equations 3 to 6, with the message m = [h_u, h_v, Δη, Δφ, ΔR, h_g] never formed for an edge.

    The gate is a scalar, so its argument is a term of the source, one of the target and one of ΔR. Δη and Δφ are
    differences, so they too split between source and target, but for a turn of 2π on the edges that cross φ = ±π. Of
    the gated sum, what belongs to the target is scaled by the gates' total.
    """

    def __init__(self, inputs: int, outputs: int, mean: bool) -> None:
        super().__init__()
        message = 3 * inputs + 3
        self.mean = mean
        self.edges = EdgeKernels()
        self.edge_gate = nn.Linear(message, 1)  # W1, b1
        self.node_gate = nn.Linear(inputs + message, 1)  # W2, b2
        self.root = nn.Linear(inputs, outputs)  # W3, b3
        self.aggregated = nn.Linear(message, outputs)  # W4, b4
        if not mean:  # start a sum over some 30 neighbours at the size of one
            nn.init.constant_(self.edge_gate.bias, -3.0)

    def forward(self, h: Tensor, batch: Batch, graph: Graph) -> Tensor:
        width = h.shape[1]
        live = (batch.pt > 0).to(h.dtype)
        h_g = segment_sum(h, batch.offsets, None, live) / run_sums(live, batch.offsets).clamp(min=1).unsqueeze(1)
        nodes = torch.cat([h, torch.stack([batch.eta, batch.phi, live], 1)], 1)
        targets = nodes.index_select(0, graph.targets)
        h_v, h_g = targets[:, :width], h_g.index_select(0, batch.event.index_select(0, graph.targets))

        w_u, w_v, w_place, w_r, w_g = self.edge_gate.weight[0].split([width, width, 2, 1, width])
        of_source = nodes[:, :-1] @ torch.cat([w_u, w_place])
        of_target = targets @ torch.cat([w_v, -w_place, self.edge_gate.bias]) + h_g @ w_g
        sums, delta_r = self.edges(nodes, of_source, of_target, w_place[1], w_r, graph)
        total = sums[:, -1]
        geometry = torch.stack([sums[:, -3] - total * targets[:, -3], sums[:, -2] - total * targets[:, -2], delta_r], 1)
        total = total.unsqueeze(1)
        m_v = torch.cat([sums[:, :width], total * h_v, geometry, total * h_g], 1)
        if self.mean:
            m_v = m_v / torch.diff(graph.offsets).clamp(min=1).unsqueeze(1)

        w_root, w_message = self.node_gate.weight[0].split([width, m_v.shape[1]])
        q = (self.node_gate.bias + h_v @ w_root + m_v @ w_message).sigmoid_()
        return torch.lerp(self.aggregated(m_v), self.root(h_v), q.unsqueeze(1)).relu_()


class SageLayer(nn.Module):
    """PyTorch Geometric's GraphSage convolution, on a sparse adjacency matrix."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # PyG scripts some of its own modules as it is imported, and torch warns once that sparse tensors are in beta.
        with without_deprecations(), torch.device("cpu"):
            from torch_geometric.nn import SAGEConv

            torch.eye(1).to_sparse_csr()
            torch.sparse.check_sparse_tensor_invariants.disable()
        with without_deprecations():
            self.convolution = SAGEConv(inputs, outputs, aggr="sum")

    def forward(self, h: Tensor, batch: Batch, graph: Graph) -> Tensor:
        # The mean as a weighted sum, which PyG multiplies out on every device.
        share = torch.diff(graph.offsets).to(h.dtype).reciprocal().index_select(0, graph.target)
        shape = [graph.targets.shape[0], h.shape[0]]
        adjacency = torch.sparse_csr_tensor(graph.offsets, graph.source, share, shape, dtype=h.dtype, device=h.device)
        return torch.relu(self.convolution((h, h.index_select(0, graph.targets)), adjacency))


class TwoLayers(Network):
    """Two layers, `"gated"` or `"sage"`, on the graph of all pairs within `radius`. Gated messages add, or average."""

    def __init__(self, features: list[str], layer: str, radius: float, width: int, mean: bool) -> None:
        super().__init__(features, [radius])
        make = {"gated": lambda size: GatedLayer(size, width, mean), "sage": lambda size: SageLayer(size, width)}[layer]
        self.first, self.second = make(len(features)), make(width)
        self.decide = perceptron(width, width, width, 1)

    def forward(self, batch: Batch, queries: Tensor) -> Tensor:
        # The first layer is needed for every particle, and the second only for the queries, which therefore come first.
        live = batch.pt > 0
        others = torch.nonzero(live.index_fill(0, queries.long(), False)).squeeze(1)
        graph = self.search(batch, (live.int() - 1).to(torch.int8), torch.cat([queries, others.int()]))
        h = self.first(torch.stack(self.features(batch), 1), batch, graph)
        # Back to the particles' order. A slot without pT has no edge and no share in h_g.
        h = h.new_zeros(batch.pt.shape[0], h.shape[1]).index_put_([graph.targets.long()], h)
        return self.decide(self.second(h, batch, self.search.head(graph, queries.shape[0]))).squeeze(1)
