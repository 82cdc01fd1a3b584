"""Binary trees with a class at every node, and their batching by height."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints


@dataclass(frozen=True)
class Tree:
    """A binary tree, one entry a node, in post-order. Absent values are -1."""

    label: Ints
    word: Ints
    children: Ints  # [nodes, 2]
    height: NDArray[np.int16]  # 0 at a leaf


def parse_tree(line: str, vocab: dict[str, int]) -> Tree:
    """Parses `(3 (2 It) (4 works))`."""
    nodes: list[tuple[int, int, int, int, int]] = []  # label, word, left, right, height
    labels: list[int] = []
    finished: list[int] = []
    for token in line.split(" "):
        if token.startswith("("):
            labels.append(int(token[1:]))
        elif token:
            text = token.rstrip(")")
            finished.append(len(nodes))
            nodes.append((labels.pop(), vocab.get(text, 0), -1, -1, 0))
            for _ in range(len(token) - len(text) - 1):
                right, left = finished.pop(), finished.pop()
                height = 1 + max(nodes[left][4], nodes[right][4])
                finished.append(len(nodes))
                nodes.append((labels.pop(), -1, left, right, height))
    if labels or len(finished) != 1:
        raise ValueError(f"not one binary tree: {line[:60]}")
    table = np.array(nodes, dtype=np.int64)
    return Tree(table[:, 0].copy(), table[:, 1].copy(), table[:, 2:4].copy(), table[:, 4].astype(np.int16))


@dataclass(frozen=True)
class Levels:
    """The nodes of a batch, renumbered in order of height (leaves first)."""

    sizes: list[int]  # nodes at each height
    words: Ints  # of each leaf
    labels: Ints  # of each node
    children: Ints  # left, right, left, right, ... of the inner nodes


def sort_by_height(trees: Sequence[Tree]) -> Levels:
    height = np.concatenate([tree.height for tree in trees])
    order = height.argsort(kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    sizes = np.bincount(height).tolist()
    counts = np.array([len(tree.height) for tree in trees])
    first_of_tree = (counts.cumsum() - counts).repeat(counts)
    leaves, inner = order[: sizes[0]], order[sizes[0] :]
    children = np.concatenate([tree.children for tree in trees])[inner] + first_of_tree[inner, None]
    words = np.concatenate([tree.word for tree in trees])[leaves]
    labels = np.concatenate([tree.label for tree in trees])[order]
    return Levels(sizes, words, labels, rank[children.ravel()])


@dataclass(frozen=True)
class TreePlan:
    words: Tensor
    labels: Tensor


Plan = TypeVar("Plan", bound=TreePlan)


class TreePeer(AutogradPeer[Tree, Plan]):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.leaf_layer = self.take("leaf_w", "leaf_b")
        self.out_layer = self.take("out_w", "out_b")

    def parse(self, line: str) -> Tree:
        return parse_tree(line, self.vocab["words"])

    @abstractmethod
    def states(self, plan: Plan, leaves: Tensor) -> Tensor:
        """Returns h of all nodes in the order of the plan's labels, given the leaves' linear layer."""

    def predict(self, plan: Plan) -> Tensor:
        leaves = F.linear(self.look_up("embed", plan.words), *self.leaf_layer)
        return F.linear(self.states(plan, leaves), *self.out_layer)

    def loss(self, plan: Plan) -> Tensor:
        return F.cross_entropy(self.predict(plan), plan.labels, reduction="sum")


@dataclass(frozen=True)
class LevelPlan(TreePlan):
    sizes: list[int]  # inner nodes at each height
    picks: Sequence[Tensor]  # at each height, frontier rows: the children, then those still waiting


class LevelPeer(TreePeer[LevelPlan]):
    """One batched cell for each height, with autograd.

    Children are gathered from a frontier of the nodes whose parent is still to
    come, so that a gather's backward does not touch a whole-batch buffer.
    """

    def plan(self, trees: Sequence[Tree]) -> LevelPlan:
        levels = sort_by_height(trees)
        leaves, *sizes = levels.sizes
        waiting = np.zeros(len(levels.labels), dtype=bool)
        waiting[levels.children] = True
        row = np.empty_like(levels.labels)
        frontier, done, picks = np.arange(leaves), 0, []
        for size in sizes:
            children = levels.children[2 * done : 2 * (done + size)]
            waiting[children] = False
            rest = frontier[waiting[frontier]]
            row[frontier] = np.arange(len(frontier))
            picks.append(row[np.concatenate([children, rest])])
            frontier = np.concatenate([rest, np.arange(leaves + done, leaves + done + size)])
            done += size
        words, labels, *uploaded = self.upload(levels.words, levels.labels, *picks)
        return LevelPlan(words, labels, sizes, uploaded)
