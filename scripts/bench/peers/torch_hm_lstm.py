"""The masked form of hm-lstm.pleat in PyTorch, on texts of one length, in its first epoch.

A layer's three products are one. The characters' product and the output module are done once for all steps.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints

BPTT = 100
State = tuple[Tensor, Tensor, Tensor]  # h, c, z


def blend(total: Tensor, z_below: Tensor, state: State) -> State:
    h, c, z = state
    sigmoids, g, p = total.split([3 * h.shape[1], h.shape[1], 1], 1)
    f, i, o = sigmoids.sigmoid().chunk(3, 1)
    update = (1 - z) * z_below
    active = z + update
    c = (active * i * g.tanh()).addcmul((1 - active).addcmul(update, f), c)
    q = F.hardtanh(p) / 2
    boundary = (p > 0) + (q - q.detach())  # straight through
    return torch.lerp(h, o * c.tanh(), active), c, active * boundary


class Masked(AutogradPeer[Ints, Tensor]):
    """It has no BOUNDARY_BIAS, as its time does not depend on the boundaries."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        own, below, above, bias = (self.params[name] for name in ("own_w", "below_w", "above_w", "layer_b"))
        self.input_layer = self.trained(below[0]), self.trained(bias[0])
        self.bottom_w = self.trained(torch.cat([own[0], above[0]], 1))
        self.middle_layer = self.trained(torch.cat([own[1], below[1], above[1]], 1)), self.trained(bias[1])
        self.top_layer = self.trained(torch.cat([own[2], below[2]], 1)), self.trained(bias[2])
        self.gate_w, self.mix_w, *self.out_layer = self.take("gate_w", "mix_w", "out_w", "out_b")
        self.states: list[State] = []

    def parse(self, line: str) -> Ints:
        return self.entries("symbols", json.loads(line)["text"])

    def plan(self, texts: Sequence[Ints]) -> Tensor:
        h = self.mix_w.new_zeros(len(texts), len(self.mix_w))
        self.states = [(h, h, h.new_zeros(len(texts), 1))] * 3
        return self.upload(np.stack(texts, axis=1).ravel())[0].view(-1, len(texts))

    def loss(self, window: Tensor) -> Tensor:
        """The loss on [steps, texts] characters. The states go on to the next window, without their history."""
        bottom, middle, top = self.states
        one, zero = torch.ones_like(top[2]), torch.zeros_like(top[2])
        inputs = F.linear(self.look_up("embed", window.flatten()), *self.input_layer)
        hs = []
        for x in inputs.split(window.shape[1]):
            hs.append(torch.stack([bottom[0], middle[0], top[0]], 1))
            total = torch.addmm(x, torch.cat([bottom[0], bottom[2] * middle[0]], 1), self.bottom_w.T)
            h, _, z = bottom = blend(total, one, bottom)
            total = F.linear(torch.cat([middle[0], z * h, middle[2] * top[0]], 1), *self.middle_layer)
            h, _, z = middle = blend(total, z, middle)
            top = (*blend(F.linear(torch.cat([top[0], z * h], 1), *self.top_layer), z, top)[:2], zero)
        self.states = [(h.detach(), c.detach(), z.detach()) for h, c, z in (bottom, middle, top)]
        layers = torch.cat(hs)
        weighted = F.linear(layers.flatten(1), self.gate_w).sigmoid()[:, :, None] * layers
        logits = F.linear(F.linear(weighted.flatten(1), self.mix_w).relu(), *self.out_layer)
        return F.cross_entropy(logits, window.flatten(), reduction="sum")

    def predict(self, texts: Tensor) -> Tensor:
        return torch.stack([self.loss(window) for window in texts.split(BPTT)]).sum()

    def train(self, texts: Tensor, rate: float) -> Tensor:
        step = super().train
        return torch.stack([step(window, rate) for window in texts.split(BPTT)]).sum()


IMPLS = {"masked": Masked}
