"""mpnn.pleat on PyTorch Geometric's MessagePassing, with labels and without attributes."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing, global_mean_pool

from .common import Checkpoint
from .graphs import GraphPeer, Plan, compiled


class Messages(MessagePassing):
    def forward(self, edge_index: Tensor, sent: Tensor, received: Tensor, along: Tensor) -> Tensor:
        return self.propagate(edge_index, sent=sent, received=received, along=along)

    def message(self, sent_j: Tensor, received_i: Tensor, along: Tensor) -> Tensor:
        return (sent_j + received_i).add_(along).relu_()


class Eager(GraphPeer):
    node_vocab, edge_vocab = "node_kinds", "edge_kinds"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.layers = self.take_layers("source_w", "target_w", "along_w", "update_w", "update_b")
        self.out_layer = self.take("out_w", "out_b")
        self.messages = Messages(aggr="sum")

    def embed(self, plan: Plan) -> list[Tensor]:
        return [self.look_up("node_embed", plan.kinds), self.look_up("edge_embed", plan.edge_kinds)]

    def logits(self, plan: Plan, *embedded: Tensor) -> Tensor:
        h, edges = embedded
        for source, target, along, *update in self.layers:
            received = self.messages(plan.adjacency, F.linear(h, source), F.linear(h, target), F.linear(edges, along))
            h = h + F.linear(torch.cat([h, received], 1), *update).tanh_()
        return F.linear(global_mean_pool(h, plan.graph_of_node, len(plan.labels)), *self.out_layer)


IMPLS = {"eager": Eager, "compiled": compiled(Eager)}
