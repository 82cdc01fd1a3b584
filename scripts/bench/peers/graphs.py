"""What the peers on graphs share. Graphs are joined with NumPy, which is quicker than `Batch.from_data_list`."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints


@dataclass(frozen=True)
class Graph:
    label: Ints  # of length 1
    kinds: Ints
    edges: Ints  # [3, edges]: sources, targets and kinds, in the order of the targets


@dataclass(frozen=True)
class Plan:
    labels: Tensor
    kinds: Tensor
    graph_of_node: Tensor
    adjacency: Tensor
    edge_kinds: Tensor


class GraphPeer(AutogradPeer[Graph, Plan]):
    node_vocab, edge_vocab = "kinds", ""
    self_loops = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.run = torch.compile(self.logits, dynamic=True) if self.compiles else self.logits

    def parse(self, line: str) -> Graph:
        graph = json.loads(line)
        kinds = self.entries(self.node_vocab, graph["node_labels"])
        edge_kinds = self.entries(self.edge_vocab, graph["edge_labels"]) if self.edge_vocab else graph["sources"]
        edges = np.array([graph["sources"], graph["targets"], edge_kinds], dtype=np.int64)
        if self.self_loops:
            edges = np.concatenate([edges, np.tile(np.arange(len(kinds)), (3, 1))], axis=1)
        return Graph(self.entries("classes", [graph["label"]]), kinds, edges[:, np.lexsort(edges[:2])])

    def adjacency(self, edges: Ints, nodes: int) -> Tensor:
        return self.upload(edges.ravel())[0].view(2, -1)

    def plan(self, graphs: Sequence[Graph]) -> Plan:
        sizes = np.array([len(graph.kinds) for graph in graphs])
        shifts = (sizes.cumsum() - sizes).repeat([graph.edges.shape[1] for graph in graphs])
        edges = np.concatenate([graph.edges for graph in graphs], axis=1)
        labels, kinds, graph_of_node, edge_kinds = self.upload(
            np.concatenate([graph.label for graph in graphs]),
            np.concatenate([graph.kinds for graph in graphs]),
            np.arange(len(graphs)).repeat(sizes),
            edges[2, : None if self.edge_vocab else 0],
        )
        return Plan(labels, kinds, graph_of_node, self.adjacency(edges[:2] + shifts, sizes.sum()), edge_kinds)

    def embed(self, plan: Plan) -> list[Tensor]:
        return [self.look_up("embed", plan.kinds)]

    @abstractmethod
    def logits(self, plan: Plan, *embedded: Tensor) -> Tensor: ...

    def predict(self, plan: Plan) -> Tensor:
        return self.run(plan, *self.embed(plan))

    def loss(self, plan: Plan) -> Tensor:
        return F.cross_entropy(self.predict(plan), plan.labels, reduction="sum")


def compiled(peer: type[GraphPeer]) -> type[GraphPeer]:
    """The same under `torch.compile`, whose own time is not counted."""
    return type(f"Compiled{peer.__name__}", (peer,), {"compiles": True})
