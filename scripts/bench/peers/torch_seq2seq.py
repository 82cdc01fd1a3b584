"""seq2seq.pleat in PyTorch. Training follows the target; `infer` is greedy, and drops each answer as it ends."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from .common import AutogradPeer, Checkpoint, Ints, pad

END = "</s>"
SLACK = 10
Pair = tuple[Ints, Ints]  # the source and the target, each with its end mark


@dataclass(frozen=True)
class Plan:
    """A batch in time-major order, longest target first."""

    sources: Tensor  # [steps, pairs]
    lengths: Ints  # of the sources
    padding: Tensor  # [pairs, steps, 1]: 0, or minus infinity where a source has ended
    previous: Tensor  # the real tokens before the targets
    targets: Tensor
    sizes: list[int]  # targets alive at each step


class Batched(AutogradPeer[Pair, Plan]):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.encoder = self.make_lstm("encoder")
        width = self.params["target_embed"].shape[1]
        self.word_layer = self.trained(self.params["decoder_w"][:, :width]), self.trained(self.params["decoder_b"])
        self.state_w = self.trained(self.params["decoder_w"][:, width:])
        self.mix_w, *self.out_layer = self.take("mix_w", "out_w", "out_b")
        self.end = self.vocab["targets"][END]

    def parse(self, line: str) -> Pair:
        pair = json.loads(line)
        target = pair["target"]["tokens"] if "target" in pair else []
        return self.entries("sources", [*pair["source"]["tokens"], END]), self.entries("targets", [*target, END])

    def plan(self, pairs: Sequence[Pair]) -> Plan:
        pairs = sorted(pairs, key=lambda pair: -len(pair[1]))
        source_grid, real = pad([source for source, _ in pairs])
        grid, alive = pad([target for _, target in pairs])
        before = np.concatenate([np.full((1, len(pairs)), self.end), grid[:-1]])
        sources, previous, targets = self.upload(source_grid.ravel(), before[alive], grid[alive])
        padding = torch.from_numpy(np.where(real.T, 0, -np.inf)).to(self.device, torch.float32)[:, :, None]
        return Plan(sources.view(real.shape), real.sum(0), padding, previous, targets, alive.sum(1).tolist())

    def encode(self, plan: Plan) -> list[Tensor]:
        """The decoder's state: the source's [pairs, steps, H] and its padding, then the fed vector, h and c."""
        x = self.look_up("source_embed", plan.sources.view(-1)).view(*plan.sources.shape, -1)
        if len(plan.lengths) == 1:
            memory, (h, c) = self.encoder(x)
        else:
            packed, (h, c) = self.encoder(pack_padded_sequence(x, plan.lengths.tolist(), enforce_sorted=False))
            memory = pad_packed_sequence(packed)[0]
        return [memory.transpose(0, 1).contiguous(), plan.padding, torch.zeros_like(h[0]), h[0], c[0]]

    def step(self, word_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        memory, padding, fed, h, c = state
        i, f, g, o = torch.addmm(word_gates, torch.cat([fed, h], 1), self.state_w.T).chunk(4, 1)
        c = (f.sigmoid() * c).addcmul(i.sigmoid(), g.tanh())
        h = o.sigmoid() * c.tanh()
        weights = torch.baddbmm(padding.mT, h[:, None], memory.mT).softmax(2)
        fed = F.linear(torch.cat([h, torch.bmm(weights, memory)[:, 0]], 1), self.mix_w).tanh()
        return [memory, padding, fed, h, c]

    def loss(self, plan: Plan) -> Tensor:
        state, outputs = self.encode(plan), []
        for gates in F.linear(self.look_up("target_embed", plan.previous), *self.word_layer).split(plan.sizes):
            if len(gates) < len(state[0]):
                state = [tensor[: len(gates)] for tensor in state]
            state = self.step(gates, state)
            outputs.append(state[2])
        return F.cross_entropy(F.linear(torch.cat(outputs), *self.out_layer), plan.targets, reduction="sum")

    def predict(self, plan: Plan) -> list[tuple[Ints, Ints]]:
        """For each step, the examples that went on and their words."""
        state, answers = self.encode(plan), []
        limits, examples = 2 * (plan.lengths - 1) + SLACK, np.arange(len(plan.lengths))
        words = plan.previous[: len(examples)]
        while len(examples):
            state = self.step(F.linear(self.look_up("target_embed", words), *self.word_layer), state)
            words = F.linear(state[2], *self.out_layer).argmax(1)
            answers.append((examples, words.cpu().numpy()))
            going = np.flatnonzero((answers[-1][1] != self.end) & (len(answers) < limits[examples]))
            if len(going) < len(examples):
                rows = torch.from_numpy(going).to(self.device)
                words, *state = (tensor.index_select(0, rows) for tensor in (words, *state))
                examples = examples[going]
        return answers


class Single(Batched):
    one_at_a_time = True


IMPLS = {"batched": Batched, "single": Single}
