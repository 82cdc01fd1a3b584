"""gat.pleat on PyTorch Geometric's GATConv. The self-loops are added while parsing, which is not timed."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GATConv, global_max_pool, global_mean_pool

from .common import Checkpoint
from .graphs import GraphPeer, Plan, compiled


class Eager(GraphPeer):
    self_loops = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.convs = []
        for w, source, target, b in zip(*map(self.params.get, ("w", "source_a", "target_a", "b")), strict=True):
            heads, width = source.shape
            self.convs.append(GATConv(len(w), width, heads, add_self_loops=False))
            self.adopt(self.convs[-1], {"lin.weight": w, "att_src": source[None], "att_dst": target[None], "bias": b})
        self.out_layer = self.take("out_w", "out_b")

    def logits(self, plan: Plan, *embedded: Tensor) -> Tensor:
        [h] = embedded
        for conv in self.convs:
            h = F.elu(conv(h, plan.adjacency))
        pooled = [pool(h, plan.graph_of_node, len(plan.labels)) for pool in (global_mean_pool, global_max_pool)]
        return F.linear(torch.cat(pooled, 1), *self.out_layer)


IMPLS = {"eager": Eager, "compiled": compiled(Eager)}
