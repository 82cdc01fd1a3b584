"""Only the matrix products of a softmax layer: one to infer and three to train."""

from __future__ import annotations

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from .common import Checkpoint, Peer


class Torch(Peer[int, int]):
    """An example is a number of rows, and so is a plan."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.w = self.params["out_w"]
        self.dw = torch.empty_like(self.w)
        self.x = self.dx = self.logits = self.w[:0]

    def parse(self, line: str) -> int:
        return len(json.loads(line)["tokens"])

    def plan(self, examples: Sequence[int]) -> int:
        rows = sum(examples)
        if rows != len(self.x):
            self.x, self.dx = torch.rand(2, rows, self.w.shape[1], device=self.device)
            self.logits = self.w.new_empty(rows, len(self.w))
        return rows

    def infer(self, rows: int) -> Tensor:
        return torch.mm(self.x, self.w.T, out=self.logits)

    def train(self, rows: int, rate: float) -> Tensor:
        torch.mm(self.infer(rows), self.w, out=self.dx)
        return torch.mm(self.logits.T, self.x, out=self.dw)[0, 0]


IMPLS = {"torch": Torch}
