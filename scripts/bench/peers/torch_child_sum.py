"""child-sum.pleat in PyTorch, batched by level.

Levels count from the roots, so a level's children are exactly the next level and nothing is gathered. The words'
products are done once for the batch, and a leaf pays for no product that only children need.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints


@dataclass(frozen=True)
class Pair:
    nodes: tuple[Ints, Ints]  # for each sentence, the rows: word, parent (-1 at the root), depth
    score: float


@dataclass(frozen=True)
class Plan:
    """Nodes by depth; in each level, those with children come first."""

    words: Tensor
    inner: Tensor  # the nodes with children
    sizes: list[int]  # nodes in each level
    inner_sizes: list[int]
    parents: Sequence[Tensor]  # for each level but the first, places in the level above
    roots: Tensor  # each sentence's place in the first level
    scores: Tensor


class Level(AutogradPeer[Pair, Plan]):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        widths = [self.params["embed"].shape[1], len(self.params["forget_b"])]
        self.node_x, self.node_h = map(self.trained, self.params["node_w"].split(widths, 1))
        self.forget_x, self.forget_h = map(self.trained, self.params["forget_w"].split(widths, 1))
        self.node_b, self.forget_b = self.take("node_b", "forget_b")
        self.head_layer = self.take("head_w", "head_b")
        self.out_layer = self.take("out_w", "out_b")
        self.grades = torch.arange(1.0, 6.0, device=self.device)

    def parse_sentence(self, sentence: dict[str, Any]) -> Ints:
        tokens = sentence["tokens"]
        parent, depth = np.full(len(tokens), -1), np.zeros(len(tokens), dtype=np.int64)
        (root,) = sentence["roots"]
        queue = [root]
        for at in queue:
            children = tokens[at]["children"]
            parent[children], depth[children] = at, depth[at] + 1
            queue.extend(children)
        return np.stack([self.entries("words", [token["form"].lower() for token in tokens]), parent, depth])

    def parse(self, line: str) -> Pair:
        pair = json.loads(line)
        return Pair((self.parse_sentence(pair["a"]), self.parse_sentence(pair["b"])), float(pair["score"]["text"]))

    def plan(self, pairs: Sequence[Pair]) -> Plan:
        sentences = [nodes for pair in pairs for nodes in pair.nodes]
        counts = np.array([nodes.shape[1] for nodes in sentences])
        word, parent, depth = np.concatenate(sentences, axis=1)
        parent = parent + (counts.cumsum() - counts).repeat(counts)
        is_leaf = np.ones(len(word), dtype=bool)
        is_leaf[parent[depth > 0]] = False
        order = (2 * depth + is_leaf).argsort(kind="stable")
        sizes = np.bincount(depth)
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes)
        words, inner, roots, parents = self.upload(
            word[order], np.flatnonzero(~is_leaf[order]), place[depth == 0], place[parent[order[sizes[0] :]]]
        )
        inner_sizes = np.bincount(depth[~is_leaf], minlength=len(sizes)).tolist()
        scores = torch.tensor([pair.score for pair in pairs], device=self.device)
        return Plan(words, inner, sizes.tolist(), inner_sizes, parents.split(sizes[1:].tolist()), roots, scores)

    def logits(self, plan: Plan) -> Tensor:
        x = self.look_up("embed", plan.words)
        all_gates = F.linear(x, self.node_x, self.node_b).split(plan.sizes)
        all_forget = F.linear(x.index_select(0, plan.inner), self.forget_x, self.forget_b).split(plan.inner_sizes)
        h, c = node_state(all_gates[-1])
        for level in reversed(range(len(plan.sizes) - 1)):
            parents, size, inner = plan.parents[level], plan.sizes[level], plan.inner_sizes[level]
            forget = torch.addmm(all_forget[level].index_select(0, parents), h, self.forget_h.T).sigmoid()
            kept = h.new_zeros(size, h.shape[1]).index_add_(0, parents, forget * c)
            children = h.new_zeros(inner, h.shape[1]).index_add_(0, parents, h)
            inner_gates, leaf_gates = all_gates[level].split([inner, size - inner])
            h, c = node_state(torch.cat([torch.addmm(inner_gates, children, self.node_h.T), leaf_gates]), kept)
        a, b = h.index_select(0, plan.roots).view(len(plan.scores), 2, -1).unbind(1)
        return F.linear(F.linear(torch.cat([a * b, (a - b).abs()], 1), *self.head_layer).sigmoid(), *self.out_layer)

    def predict(self, plan: Plan) -> Tensor:
        return self.logits(plan).softmax(1) @ self.grades

    def loss(self, plan: Plan) -> Tensor:
        target = (1 - (self.grades - plan.scores[:, None]).abs()).relu()
        return F.kl_div(self.logits(plan).log_softmax(1), target, reduction="sum")


def node_state(gates: Tensor, kept: Tensor | None = None) -> tuple[Tensor, Tensor]:
    sigmoids, u = gates.split(gates.shape[1] // 3 * 2, 1)
    i, o = sigmoids.sigmoid().chunk(2, 1)
    c = i * u.tanh() if kept is None else kept.addcmul(i, u.tanh())
    return o * c.tanh(), c


IMPLS = {"level": Level}
