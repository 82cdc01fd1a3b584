"""transformer-tagger.pleat with PyTorch's fused attention, and without dropout. `infer` computes the logits."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints, pad, sorted_by_length

HEADS = 4


@dataclass(frozen=True)
class Plan:
    words: Tensor  # end to end
    tags: Tensor
    places: Tensor  # of the words in the flattened mask
    mask: Tensor  # [sentences, longest]: where there is a word


class Padded(AutogradPeer[Ints, Plan]):
    """Every batch is padded to its longest sentence."""

    pads_throughout = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.layers = self.take_layers("gain", "qkv_w", "mix_w", "up_w", "up_b", "down_w")
        [self.out_w] = self.take("out_w")

    def parse(self, line: str) -> Ints:
        tokens = json.loads(line)["tokens"]
        return np.stack([self.column("words", tokens, "form"), self.column("tags", tokens, "upos")], 1)

    def plan(self, sentences: Sequence[Ints]) -> Plan:
        real = pad([sentence[:, 0] for sentence in sentences])[1].T
        words, tags, places, mask = self.upload(*np.concatenate(sentences).T, np.flatnonzero(real), real.ravel())
        return Plan(words, tags, places, mask.view(real.shape).bool())

    def attend(self, qkv: Tensor, mask: Tensor) -> Tensor:
        q, k, v = qkv.view(*mask.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2).reshape(mask.numel(), -1)

    def predict(self, plan: Plan) -> Tensor:
        def spread(rows: Tensor, wanted: bool) -> Tensor:
            return (
                rows.new_zeros(plan.mask.numel(), rows.shape[1]).index_copy_(0, plan.places, rows) if wanted else rows
            )

        def gather(rows: Tensor, wanted: bool) -> Tensor:
            return rows.index_select(0, plan.places) if wanted else rows

        x = self.look_up("embed", plan.words) + self.look_up("position", plan.places % plan.mask.shape[1])
        x, width, briefly = spread(x, self.pads_throughout), x.shape[1:], not self.pads_throughout
        for gain, qkv, mix, up, up_b, down in self.layers:
            mixed = self.attend(spread(F.linear(F.layer_norm(x, width, gain[0]), qkv), briefly), plan.mask)
            x = x + F.linear(gather(mixed, briefly), mix)
            x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, width, gain[1]), up, up_b)), down)
        return F.linear(F.layer_norm(gather(x, self.pads_throughout), width), self.out_w)

    def loss(self, plan: Plan) -> Tensor:
        return F.cross_entropy(self.predict(plan), plan.tags, reduction="sum")


class Unpadded(Padded):
    """The words stay end to end, and are padded only for attention."""

    pads_throughout = False


IMPLS = {"padded": Padded, "unpadded": Unpadded, "sorted": sorted_by_length(Padded)}
