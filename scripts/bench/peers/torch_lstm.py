"""lstm-tagger.pleat on nn.LSTM, three ways. `infer` computes the logits. Padding never counts as tokens."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .common import AutogradPeer, Checkpoint, Ints, pad, sorted_by_length

Sentence = Ints  # [tokens, 2]: words and tags


@dataclass(frozen=True)
class Plan:
    """A batch in time-major order, longest sentence first."""

    words: Tensor  # of the real tokens
    tags: Tensor
    grid: Tensor  # [steps, sentences] words, padding included
    real: Tensor  # the real tokens' places in the flattened grid
    batch_sizes: Tensor  # sentences alive at each step, on the CPU


class Padded(AutogradPeer[Sentence, Plan]):
    """Every batch is padded to its longest sentence, which lets oneDNN run it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.lstm = self.make_lstm("lower", "upper")
        self.out_layer = self.take("out_w", "out_b")

    def parse(self, line: str) -> Sentence:
        tokens = json.loads(line)["tokens"]
        return np.stack([self.column("words", tokens, "form"), self.column("tags", tokens, "upos")], 1)

    def plan(self, sentences: Sequence[Sentence]) -> Plan:
        sentences = sorted(sentences, key=len, reverse=True)
        grid, alive = pad([sentence[:, 0] for sentence in sentences])
        tag_grid, _ = pad([sentence[:, 1] for sentence in sentences])
        words, tags, flat, real = self.upload(grid[alive], tag_grid[alive], grid.ravel(), np.flatnonzero(alive))
        return Plan(words, tags, flat.view(alive.shape), real, torch.from_numpy(alive.sum(1)))

    def predict(self, plan: Plan) -> Tensor:
        states = self.lstm(self.look_up("embed", plan.grid.view(-1)).view(*plan.grid.shape, -1))[0]
        return F.linear(states.flatten(0, 1), *self.out_layer).index_select(0, plan.real)

    def loss(self, plan: Plan) -> Tensor:
        return F.cross_entropy(self.predict(plan), plan.tags, reduction="sum")


class Packed(Padded):
    """A PackedSequence, so that no work is spent on padding."""

    def predict(self, plan: Plan) -> Tensor:
        states = self.lstm(PackedSequence(self.look_up("embed", plan.words), plan.batch_sizes))[0]
        return F.linear(states.data, *self.out_layer)


IMPLS = {"packed": Packed, "padded": Padded, "sorted": sorted_by_length(Padded)}
