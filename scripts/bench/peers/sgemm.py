"""Only the matrix products of a softmax layer: one to infer and three to train, in each BLAS at hand."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .common import Checkpoint, Peer


class Torch(Peer[int, int]):
    """PyTorch's own BLAS, which the other peers use. An example is a number of rows, and so is a plan."""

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

    def multiply(self, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        return torch.mm(a, b, out=out)

    def infer(self, rows: int) -> Tensor:
        return self.multiply(self.x, self.w.T, self.logits)

    def train(self, rows: int, rate: float) -> Tensor:
        self.multiply(self.infer(rows), self.w, self.dx)
        return self.multiply(self.logits.T, self.x, self.dw)[0, 0]


class Numpy(Torch):
    """NumPy's own OpenBLAS."""

    def multiply(self, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        np.matmul(a.numpy(), b.numpy(), out=out.numpy())
        return out


IMPLS = {"torch": Torch, "numpy": Numpy}
