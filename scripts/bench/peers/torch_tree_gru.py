"""tree-gru.pleat in PyTorch, batched by height."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from .common import Checkpoint
from .trees import LevelPeer, LevelPlan


class Level(LevelPeer):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.gate_layer = self.take("gate_w", "gate_b")
        self.new_layer = self.take("new_w", "new_b")

    def states(self, plan: LevelPlan, leaves: Tensor) -> Tensor:
        front = leaves.tanh()
        states = [front]
        for size, pick in zip(plan.sizes, plan.picks, strict=True):
            children, rest = front.index_select(0, pick).split_with_sizes([2 * size, len(pick) - 2 * size])
            pair = children.view(size, -1)
            r, z = F.linear(pair, *self.gate_layer).sigmoid().chunk(2, 1)
            new = F.linear(r * pair, *self.new_layer).tanh()
            states.append(torch.lerp(new[:, None], pair.view(size, 2, -1), z.view(size, 2, -1)).mean(1))
            front = torch.cat([rest, states[-1]])
        return torch.cat(states)


IMPLS = {"level": Level}
