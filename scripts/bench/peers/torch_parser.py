"""biaffine-parser.pleat on nn.LSTM, without dropout. `infer` takes each word's best head, and builds no tree."""

from __future__ import annotations

import json

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import Checkpoint, Ints
from .sentences import Bidirectional, Plan, forms


class Parser(Bidirectional):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.layers = [self.make_layer(f"forward{k}", f"backward{k}") for k in (1, 2)]
        self.role_layer, self.label_layer = self.take("role_w", "role_b"), self.take("label_w", "label_b")
        self.arc_w, self.arc_b, self.pair_w = self.take("arc_w", "arc_b", "pair_w")

    def parse(self, line: str) -> Ints:
        tokens = json.loads(line)["tokens"]
        words = self.entries("words", [token["form"].lower() for token in tokens])
        heads = np.array([token["head"] - 1 if token["head"] else at for at, token in enumerate(tokens)])
        return np.stack(
            [words, self.column("tags", tokens, "upos"), heads, self.column("relations", tokens, "deprel")], 1
        )

    def score_arcs(self, plan: Plan) -> tuple[Tensor, Tensor, Tensor]:
        """Only the products of two words are padded."""
        x = torch.cat([self.look_up("word_embed", plan.columns[0]), self.look_up("tag_embed", plan.columns[1])], 1)
        for layer in self.layers:
            x = self.read(layer, x, plan)
        widths = [len(self.arc_w)] * 2 + [self.pair_w.shape[1]] * 2
        child, head, below, above = F.leaky_relu(F.linear(x, *self.role_layer), 0.1).split(widths, 1)
        child, head = (self.spread(y, plan).transpose(0, 1) for y in (torch.addmm(self.arc_b, child, self.arc_w), head))
        arcs = torch.baddbmm(torch.where(plan.mask.T, 0, -torch.inf)[:, None], child, head.mT)
        return arcs.transpose(0, 1).flatten(0, 1).index_select(0, plan.places), below, above

    def score_labels(self, below: Tensor, above: Tensor, heads: Tensor, plan: Plan) -> Tensor:
        count = plan.mask.shape[1]
        above = self.spread(above, plan).flatten(0, 1).index_select(0, heads * count + plan.places % count)
        pairs = F.linear((below[:, :, None] * above[:, None]).flatten(1), self.pair_w.flatten(1))
        return pairs + F.linear(torch.cat([below, above], 1), *self.label_layer)

    def loss(self, plan: Plan) -> Tensor:
        (arcs, below, above), (heads, labels) = self.score_arcs(plan), plan.columns[2:]
        logits = self.score_labels(below, above, heads, plan)
        return F.cross_entropy(arcs, heads, reduction="sum") + F.cross_entropy(logits, labels, reduction="sum")

    def predict(self, plan: Plan) -> tuple[Tensor, Tensor]:
        arcs, below, above = self.score_arcs(plan)
        heads = arcs.argmax(1)
        return heads, self.score_labels(below, above, heads, plan).argmax(1)


IMPLS = forms(Parser)
