"""treelstm.pleat in PyTorch, three ways. `infer` computes every node's logits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import Checkpoint, Peer, binary_lstm, descend, sigmoid_backward, tanh_backward
from .trees import LevelPeer, LevelPlan, Tree, TreePeer, TreePlan, parse_tree, sort_by_height


def leaf_state(gates: Tensor) -> tuple[Tensor, Tensor]:
    i, o, u = gates.chunk(3, 1)
    c = i.sigmoid() * u.tanh()
    return o.sigmoid() * c.tanh(), c


@dataclass(frozen=True)
class NaivePlan(TreePlan):
    is_leaf: list[bool]  # all nodes, in post-order


class Naive(TreePeer[NaivePlan]):
    """One inner node at a time. The leaves and the output layer are batched."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.inner_layer = self.take("inner_w", "inner_b")

    def plan(self, trees: Sequence[Tree]) -> NaivePlan:
        word = np.concatenate([tree.word for tree in trees])
        words, labels = self.upload(word[word >= 0], np.concatenate([tree.label for tree in trees]))
        return NaivePlan(words, labels, (word >= 0).tolist())

    def states(self, plan: NaivePlan, leaves: Tensor) -> Tensor:
        h, c = leaf_state(leaves)
        rows = zip(h.split(1), c.split(1), strict=True)
        stack: list[tuple[Tensor, Tensor]] = []
        states = []
        for is_leaf in plan.is_leaf:
            if is_leaf:
                stack.append(next(rows))
            else:
                (h_right, c_right), (h_left, c_left) = stack.pop(), stack.pop()
                stack.append(binary_lstm(F.linear(torch.cat([h_left, h_right], 1), *self.inner_layer), c_left, c_right))
            states.append(stack[-1][0])
        return torch.cat(states)


class Level(LevelPeer):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.inner_layer = self.take("inner_w", "inner_b")

    def states(self, plan: LevelPlan, leaves: Tensor) -> Tensor:
        front_h, front_c = leaf_state(leaves)
        states = [front_h]
        for size, pick in zip(plan.sizes, plan.picks, strict=True):
            parts = [2 * size, len(pick) - 2 * size]
            child_h, rest_h = front_h.index_select(0, pick).split_with_sizes(parts)
            child_c, rest_c = front_c.index_select(0, pick).split_with_sizes(parts)
            gates = F.linear(child_h.view(size, -1), *self.inner_layer)
            h, c = binary_lstm(gates, *child_c.view(size, 2, -1).unbind(1))
            front_h, front_c = torch.cat([rest_h, h]), torch.cat([rest_c, c])
            states.append(h)
        return torch.cat(states)


class Params(NamedTuple):
    embed: Tensor
    leaf_w: Tensor
    leaf_b: Tensor
    inner_w: Tensor
    inner_b: Tensor
    out_w: Tensor
    out_b: Tensor


@dataclass(frozen=True)
class ManualPlan:
    leaves: int
    sizes: list[int]  # inner nodes at each height
    words: Tensor
    labels: Tensor
    children: Tensor  # left, right, left, right, ...
    slots: Tensor  # each node's place in `children`; one past the end for a root


class Manual(Peer[Tree, ManualPlan]):
    """One batched cell for each height, in reused buffers, with a hand-written backward.

    All that does not depend on the level above (activation derivatives, weight
    gradients) is done once for the batch, and SGD is fused into those products.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.weights = params = Params(**checkpoint.params)
        self.hidden = params.out_w.shape[1]
        self.buffers: dict[str, Tensor] = {}
        self.minus_one = params.embed.new_full((), -1.0)
        self.transposed: tuple[Tensor, Tensor] | None = None  # copies for inference; training drops them

    def buffer(self, name: str, rows: int, *shape: int) -> Tensor:
        if name not in self.buffers or len(self.buffers[name]) < rows:
            self.buffers[name] = self.weights.embed.new_empty(rows + rows // 4, *shape)
        return self.buffers[name][:rows]

    def tanh(self, x: Tensor, out: Tensor) -> Tensor:
        """On a CPU, 2 sig(2x) - 1 is faster than tanh once it repays two more calls."""
        if x.is_cpu and x.numel() >= 3000:
            return torch.add(self.minus_one, torch.add(x, x, out=out).sigmoid_(), alpha=2, out=out)
        return torch.tanh(x, out=out)

    def parse(self, line: str) -> Tree:
        return parse_tree(line, self.vocab["words"])

    def plan(self, trees: Sequence[Tree]) -> ManualPlan:
        levels = sort_by_height(trees)
        slots = np.full(len(levels.labels), len(levels.children))
        slots[levels.children] = np.arange(len(levels.children))
        arrays = self.upload(levels.words, levels.labels, levels.children, slots)
        return ManualPlan(levels.sizes[0], levels.sizes[1:], *arrays)

    @torch.inference_mode()
    def infer(self, plan: ManualPlan) -> Tensor:
        if self.transposed is None:
            self.transposed = self.weights.leaf_w.T.contiguous(), self.weights.inner_w.T.contiguous()
        return self.forward(plan, *self.transposed)

    def forward(self, plan: ManualPlan, leaf_wt: Tensor, inner_wt: Tensor) -> Tensor:
        p, width, leaves, inner = self.weights, self.hidden, plan.leaves, sum(plan.sizes)
        all_h, all_c, all_tanh_c = (self.buffer(name, leaves + inner, width) for name in ("h", "c", "tanh_c"))

        x = torch.index_select(p.embed, 0, plan.words, out=self.buffer("x", leaves, p.embed.shape[1]))
        gates = torch.addmm(p.leaf_b, x, leaf_wt, out=self.buffer("leaf_gates", leaves, 3 * width))
        gates[:, : 2 * width].sigmoid_()
        i, o, u = gates.chunk(3, 1)
        u = self.tanh(u, out=self.buffer("leaf_u", leaves, width))
        c = torch.mul(i, u, out=all_c[:leaves])
        torch.mul(o, self.tanh(c, out=all_tanh_c[:leaves]), out=all_h[:leaves])

        if inner:
            all_gates = self.buffer("gates", inner, 5 * width)
            pair_h, pair_c = self.buffer("pair_h", inner, 2 * width), self.buffer("pair_c", inner, 2 * width)
            by_child = (plan.children, pair_h.view(-1, width), pair_c.view(-1, width))
            by_node = (
                *(pair_h, *pair_c.chunk(2, 1), all_gates, all_gates[:, : 4 * width], *all_gates.chunk(5, 1)),
                *(self.buffer("u", inner, width), all_c[leaves:], all_tanh_c[leaves:], all_h[leaves:]),
            )
            for (children, child_h, child_c), views in zip(
                cut(by_child, [2 * size for size in plan.sizes]), cut(by_node, plan.sizes), strict=True
            ):
                pair, c_left, c_right, gates, sigmoids, i, f_left, f_right, o, raw_u, u, c, tanh_c, h = views
                torch.index_select(all_h, 0, children, out=child_h)
                torch.index_select(all_c, 0, children, out=child_c)
                torch.addmm(p.inner_b, pair, inner_wt, out=gates)
                sigmoids.sigmoid_()
                torch.mul(i, self.tanh(raw_u, out=u), out=c).addcmul_(f_left, c_left).addcmul_(f_right, c_right)
                torch.mul(o, self.tanh(c, out=tanh_c), out=h)
        # Class-major, so that the softmax is vectorised over nodes.
        return torch.addmm(p.out_b[:, None], p.out_w, all_h.T).T

    @torch.inference_mode()
    def train(self, plan: ManualPlan, rate: float) -> Tensor:
        p, width, leaves, inner = self.weights, self.hidden, plan.leaves, sum(plan.sizes)
        nodes, labels = leaves + inner, plan.labels[None]
        self.transposed = None
        log_probs = self.forward(plan, p.leaf_w.T, p.inner_w.T).T.log_softmax(0)
        loss = -log_probs.gather(0, labels).sum()
        d_logits = log_probs.exp_()
        d_logits.scatter_add_(0, labels, d_logits.new_full((1, nodes), -1.0))
        all_dh = torch.mm(d_logits.T, p.out_w, out=self.buffer("dh", nodes, width))
        descend(p.out_w, p.out_b, d_logits.T, self.buffer("h", nodes, width), rate)

        # What each parent hands down to its children; roots read the zero row at the end.
        down_h, down_c = self.buffer("down_h", 2 * inner + 1, width), self.buffer("down_c", 2 * inner + 1, width)
        down_h[-1].zero_()
        down_c[-1].zero_()
        all_dc, all_tanh_c = self.buffer("c", nodes, width), self.buffer("tanh_c", nodes, width)

        if inner:
            # Each gate's gradient, but for the factor dc or dh that only the sweep knows.
            gates = self.buffer("gates", inner, 5 * width).view(inner, 5, width)
            d_gates = self.buffer("d_gates", inner, 5, width)
            i, forget, o, u = gates[:, 0], gates[:, 1:3], gates[:, 3], self.buffer("u", inner, width)
            pair_c, tanh_c = self.buffer("pair_c", inner, 2 * width).view(inner, 2, width), all_tanh_c[leaves:]
            sigmoid_backward(u, i, grad_input=d_gates[:, 0])
            sigmoid_backward(pair_c, forget, grad_input=d_gates[:, 1:3])
            sigmoid_backward(tanh_c, o, grad_input=d_gates[:, 3])
            tanh_backward(i, u, grad_input=d_gates[:, 4])
            dh_to_dc = tanh_backward(o, tanh_c, grad_input=tanh_c)
            by_node = (
                *(plan.slots[leaves:], all_dh[leaves:], all_dc[leaves:], all_dc[leaves:, None], dh_to_dc, forget),
                *(d_gates.view(inner, -1), d_gates[:, :3], d_gates[:, 3], d_gates[:, 4]),
                *(down_h[:-1].view(inner, -1), down_c[:-1].view(inner, 2, width)),
            )
            for views in reversed(cut(by_node, plan.sizes)):
                slots, dh, dc, dc_wide, to_dc, f, d_all, d_i_and_f, d_o, d_u, d_pair_h, d_pair_c = views
                dh.add_(torch.index_select(down_h, 0, slots, out=dc))
                torch.index_select(down_c, 0, slots, out=dc).addcmul_(dh, to_dc)
                d_i_and_f.mul_(dc_wide)
                d_o.mul_(dh)
                d_u.mul_(dc)
                torch.mul(f, dc_wide, out=d_pair_c)
                torch.mm(d_all, p.inner_w, out=d_pair_h)
            descend(p.inner_w, p.inner_b, d_gates.view(inner, -1), self.buffer("pair_h", inner, 2 * width), rate)

        slots, dh, dc, tanh_c = plan.slots[:leaves], all_dh[:leaves], all_dc[:leaves], all_tanh_c[:leaves]
        d_gates, u = self.buffer("leaf_gates", leaves, 3 * width), self.buffer("leaf_u", leaves, width)
        i, o, d_u = d_gates.chunk(3, 1)  # the gates are overwritten by their gradients
        dh.add_(torch.index_select(down_h, 0, slots, out=dc))
        torch.index_select(down_c, 0, slots, out=dc).addcmul_(dh, tanh_backward(o, tanh_c, grad_input=d_u))
        sigmoid_backward(dh.mul_(tanh_c), o, grad_input=o)
        tanh_backward(torch.mul(dc, i, out=dh), u, grad_input=d_u)
        sigmoid_backward(dc.mul_(u), i, grad_input=i)
        dx = torch.mm(d_gates, p.leaf_w, out=self.buffer("dx", leaves, p.embed.shape[1]))
        descend(p.leaf_w, p.leaf_b, d_gates, self.buffer("x", leaves, p.embed.shape[1]), rate)
        p.embed.index_add_(0, plan.words, dx, alpha=-rate)
        return loss


def cut(tensors: Sequence[Tensor], sizes: list[int]) -> list[tuple[Tensor, ...]]:
    """For each level, its rows of every tensor."""
    return list(zip(*(tensor.split_with_sizes(sizes) for tensor in tensors), strict=True))


IMPLS = {"naive": Naive, "level": Level, "manual": Manual}
