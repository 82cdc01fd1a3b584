"""bilstm-crf.pleat on nn.LSTM, without dropout. Each step of the CRF takes only the sentences that have not ended."""

from __future__ import annotations

import json

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import Checkpoint, Ints
from .sentences import Bidirectional, Plan, forms


class Crf(Bidirectional):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.layer = self.make_layer("forward", "backward")
        self.first, self.transition, self.last, *self.out_layer = self.take(
            "first", "transition", "last", "out_w", "out_b"
        )

    def parse(self, line: str) -> Ints:
        """Each token's word, its tag, the tag before it, and whether it is the last."""
        tokens = json.loads(line)["tokens"]
        tags, ends = self.column("tags", tokens, "upos"), np.arange(len(tokens)) == len(tokens) - 1
        return np.stack([self.column("words", tokens, "form"), tags, np.roll(tags, 1), ends], 1)

    def emissions(self, plan: Plan) -> Tensor:
        return F.linear(self.read(self.layer, self.look_up("embed", plan.columns[0]), plan), *self.out_layer)

    def loss(self, plan: Plan) -> Tensor:
        (_, tags, before, ends), emissions, count = plan.columns, self.emissions(plan), plan.mask.shape[1]
        truth = emissions.gather(1, tags[:, None]).sum() + self.transition[tags[count:], before[count:]].sum()
        truth = truth + self.first[tags[:count]].sum() + self.last[tags[ends.bool()]].sum()
        first, *steps = emissions.split(plan.batch_sizes.tolist())
        paths, ended = first + self.first, []
        for emitted in steps:
            if len(emitted) < len(paths):
                paths, done = paths.split([len(emitted), len(paths) - len(emitted)])
                ended.append(done)
            paths = (paths[:, None] + self.transition).logsumexp(2) + emitted
        return (torch.cat([paths, *ended]) + self.last).logsumexp(1).sum() - truth

    def predict(self, plan: Plan) -> list[Tensor]:
        """The tags of each step, from the last to the first."""
        first, *steps = self.emissions(plan).split(plan.batch_sizes.tolist())
        best, pointers = first + self.first, []
        for emitted in steps:
            scores, back = (best[: len(emitted), None] + self.transition).max(2)
            best[: len(emitted)] = scores + emitted
            pointers.append(back)
        tags, path = (best + self.last).argmax(1), []
        for back in reversed(pointers):
            path.append(tags[: len(back)].clone())
            tags[: len(back)] = back.gather(1, path[-1][:, None])[:, 0]
        return [*path, tags]


IMPLS = forms(Crf)
