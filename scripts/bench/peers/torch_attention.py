"""attention.pleat on PyTorch's fused attention. The examples are of one length, so it needs no mask."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Ints

ROUNDS = 8


class Fused(AutogradPeer[Ints, Tensor]):
    def parse(self, line: str) -> Ints:
        return self.entries("words", json.loads(line)["tokens"])

    def plan(self, examples: Sequence[Ints]) -> Tensor:
        return self.upload(np.concatenate(examples))[0].view(len(examples), -1)

    def predict(self, words: Tensor) -> Tensor:
        rows = (self.look_up(table, words.view(-1)) for table in ("queries", "keys", "values"))
        q, k, v = (x.unflatten(0, words.shape).transpose(1, 2) for x in rows)
        for _ in range(ROUNDS):
            q = F.scaled_dot_product_attention(q, k, v)
        return q

    def loss(self, words: Tensor) -> Tensor:
        return self.predict(words).square().sum()


IMPLS = {"fused": Fused}
