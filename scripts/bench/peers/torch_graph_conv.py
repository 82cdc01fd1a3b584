"""graph-conv.pleat in PyTorch Geometric, with each of its ways to aggregate.

Graphs are joined with NumPy, which is quicker than `Batch.from_data_list`.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import SAGEConv, global_max_pool, global_mean_pool

from .common import AutogradPeer, Checkpoint, Ints


@dataclass(frozen=True)
class Graph:
    label: Ints  # of length 1
    kinds: Ints
    degrees: Ints
    neighbors: Ints  # of all nodes, end to end


@dataclass(frozen=True)
class Plan:
    labels: Tensor
    kinds: Tensor
    graph_of_node: Tensor
    adjacency: Tensor


class Edges(AutogradPeer[Graph, Plan]):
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

    def parse(self, line: str) -> Graph:
        graph = json.loads(line)
        nodes = graph["nodes"]
        return Graph(
            self.entries("classes", [graph["label"]]),
            self.entries("kinds", [node["label"] for node in nodes]),
            np.array([len(node["neighbors"]) for node in nodes], dtype=np.int64),
            np.array([j for node in nodes for j in sorted(node["neighbors"])], dtype=np.int64),
        )

    def adjacency(self, degrees: Ints, neighbors: Ints) -> Tensor:
        return torch.stack(list(self.upload(neighbors, np.arange(len(degrees)).repeat(degrees))))

    def plan(self, graphs: Sequence[Graph]) -> Plan:
        sizes = np.array([len(graph.kinds) for graph in graphs])
        shifts = (sizes.cumsum() - sizes).repeat([len(graph.neighbors) for graph in graphs])
        neighbors = np.concatenate([graph.neighbors for graph in graphs]) + shifts
        labels, kinds, graph_of_node = self.upload(
            np.concatenate([graph.label for graph in graphs]),
            np.concatenate([graph.kinds for graph in graphs]),
            np.arange(len(graphs)).repeat(sizes),
        )
        degrees = np.concatenate([graph.degrees for graph in graphs])
        return Plan(labels, kinds, graph_of_node, self.adjacency(degrees, neighbors))

    def predict(self, plan: Plan) -> Tensor:
        h = self.look_up("embed", plan.kinds)
        for conv in self.convs:
            h = conv(h, plan.adjacency).relu_()
        pooled = [pool(h, plan.graph_of_node, len(plan.labels)) for pool in (global_mean_pool, global_max_pool)]
        return F.linear(F.linear(torch.cat(pooled, 1), *self.dense_layer).relu_(), *self.out_layer)

    def loss(self, plan: Plan) -> Tensor:
        return F.cross_entropy(self.predict(plan), plan.labels, reduction="sum")


class Csr(Edges):
    """A sparse product that takes the mean."""

    def adjacency(self, degrees: Ints, neighbors: Ints) -> Tensor:
        starts, columns = self.upload(np.concatenate([[0], degrees.cumsum()]), neighbors)
        weights = np.ones(len(neighbors)) if self.aggregation == "mean" else 1 / degrees.repeat(degrees)
        values = torch.from_numpy(weights).to(self.device, torch.float32)
        return torch.sparse_csr_tensor(starts, columns, values, (len(degrees), len(degrees)), check_invariants=False)


class Weighted(Csr):
    """A plain sparse product, with 1 / degree in the matrix."""

    aggregation = "sum"


IMPLS = {"edges": Edges, "csr": Csr, "weighted": Weighted}
