"""graph-conv.pleat and graph-sage.pleat in PyTorch Geometric, with each of its ways to aggregate."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import SAGEConv, global_max_pool, global_mean_pool

from .common import Checkpoint, Ints
from .graphs import GraphPeer, Plan, compiled


class Edges(GraphPeer):
    """Gathers and scatters over an edge list."""

    aggregation = "mean"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.convs = []
        for own, near, bias in zip(self.params["self_w"], self.params["near_w"], self.params["conv_b"], strict=True):
            self.convs.append(SAGEConv(len(own), len(own), aggr=self.aggregation))
            self.adopt(self.convs[-1], {"lin_r.weight": own, "lin_l.weight": near, "lin_l.bias": bias})
        self.dense_layer = self.take("dense_w", "dense_b")
        self.out_layer = self.take("out_w", "out_b")

    def logits(self, plan: Plan, *embedded: Tensor) -> Tensor:
        [h] = embedded
        for conv in self.convs:
            h = conv(h, plan.adjacency).relu_()
        pooled = [pool(h, plan.graph_of_node, len(plan.labels)) for pool in (global_mean_pool, global_max_pool)]
        return F.linear(F.linear(torch.cat(pooled, 1), *self.dense_layer).relu_(), *self.out_layer)


class Csr(Edges):
    """A sparse product that takes the mean."""

    def adjacency(self, edges: Ints, nodes: int) -> Tensor:
        degrees = np.bincount(edges[1], minlength=nodes)
        starts, columns = self.upload(np.concatenate([[0], degrees.cumsum()]), edges[0])
        weights = np.ones(len(columns)) if self.aggregation == "mean" else 1 / degrees.repeat(degrees)
        values = torch.from_numpy(weights).to(self.device, torch.float32)
        return torch.sparse_csr_tensor(starts, columns, values, (nodes, nodes), check_invariants=False)


class Weighted(Csr):
    """A plain sparse product, with 1 / degree in the matrix."""

    aggregation = "sum"


IMPLS = {"edges": Edges, "csr": Csr, "weighted": Weighted, "compiled": compiled(Edges)}
