"""shift-reduce.pleat in PyTorch. Training samples its moves and adds the REINFORCE term; `infer` is greedy."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .common import AutogradPeer, Checkpoint, Ints, Peer, binary_lstm, descend, sigmoid_backward, tanh_backward

BASELINE = 1.5
Sentence = tuple[Ints, int]  # words, label


def parse_sentence(line: str, words: dict[str, int]) -> Sentence:
    example = json.loads(line)
    return np.array([words.get(word, 0) for word in example["tokens"]], dtype=np.int64), example["label"]


def choose(scores: Tensor, draw: bool) -> Ints:
    """1 to reduce. Logistic noise on the margin samples from the softmax of two scores."""
    shift, reduce = scores.detach().cpu().numpy().T
    noise = np.random.logistic(size=len(shift)) if draw else 0
    return np.asarray(reduce - shift > noise, dtype=np.int64)


class Single(AutogradPeer[Sentence, Sequence[Tensor]]):
    """One example at a time, as the model is written."""

    one_at_a_time = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.act_w, self.out_w, *self.inner_layer = self.take("act_w", "out_w", "inner_w", "inner_b")

    def parse(self, line: str) -> Sentence:
        return parse_sentence(line, self.vocab["words"])

    def plan(self, sentences: Sequence[Sentence]) -> Sequence[Tensor]:
        ((words, label),) = sentences
        return self.upload(words, np.array([label]))

    def run(self, words: Tensor, draw: bool) -> tuple[Tensor, list[Tensor], list[int]]:
        """The logits, and the scores and the move at each choice."""
        all_h, all_c = self.look_up("embed", words).chunk(2, 1)
        queue = list(zip(all_h.split(1), all_c.split(1), strict=True))[::-1]
        stack: list[tuple[Tensor, Tensor]] = []
        scores, moves = [], []
        while queue or len(stack) > 1:
            reduce = len(stack) > 1
            if reduce and queue:
                scores.append(F.linear(torch.cat([stack[-2][0], stack[-1][0], queue[-1][0]], 1), self.act_w))
                moves.append(int(choose(scores[-1], draw)[0]))
                reduce = moves[-1] == 1
            if reduce:
                (h_right, c_right), (h_left, c_left) = stack.pop(), stack.pop()
                stack.append(binary_lstm(F.linear(torch.cat([h_left, h_right], 1), *self.inner_layer), c_left, c_right))
            else:
                stack.append(queue.pop())
        return F.linear(stack[0][0], self.out_w), scores, moves

    def predict(self, plan: Sequence[Tensor]) -> Tensor:
        return self.run(plan[0], draw=False)[0]

    def loss(self, plan: Sequence[Tensor]) -> Tensor:
        logits, scores, moves = self.run(plan[0], self.sampling)
        cost = F.cross_entropy(logits, plan[1])
        if not (self.sampling and moves):
            return cost
        surprise = F.cross_entropy(torch.cat(scores), torch.tensor(moves, device=self.device), reduction="sum")
        return cost + (BASELINE - cost.detach()) * surprise


@dataclass(frozen=True)
class Plan:
    lengths: Ints
    words: Tensor
    labels: Tensor


@dataclass
class Tape:
    """One batch's nodes, the words first and then the phrases as they were made, and how they came about."""

    h: Tensor
    c: Tensor
    roots: Ints
    reductions: list[tuple[Tensor, ...]] = field(default_factory=list)  # children, their h and c, gates, tanh(c)
    choices: list[tuple[Ints, Ints, Ints]] = field(default_factory=list)  # examples, the nodes seen, moves


class Batched(Peer[Sentence, Plan]):
    """All parsers move in step, on stacks of row numbers (SPINN's thin stack), with a hand-written backward pass."""

    def parse(self, line: str) -> Sentence:
        return parse_sentence(line, self.vocab["words"])

    def plan(self, sentences: Sequence[Sentence]) -> Plan:
        words, labels = zip(*sentences, strict=True)
        return Plan(np.array([len(each) for each in words]), *self.upload(np.concatenate(words), np.array(labels)))

    def rows(self, numbers: Ints) -> Tensor:
        return torch.from_numpy(numbers.ravel()).to(self.device)

    def reduce(self, tape: Tape, children: Tensor, made: slice) -> None:
        count = len(children) // 2
        pair_h = tape.h.index_select(0, children).view(count, -1)
        pair_c = tape.c.index_select(0, children).view(count, 2, -1)
        gates = F.linear(pair_h, self.params["inner_w"], self.params["inner_b"]).view(count, 5, -1)
        gates[:, :4].sigmoid_()
        i, f_left, f_right, o, u = gates.unbind(1)
        c_left, c_right = pair_c.unbind(1)
        tanh_c = torch.mul(i, u.tanh_(), out=tape.c[made]).addcmul_(f_left, c_left).addcmul_(f_right, c_right).tanh()
        torch.mul(o, tanh_c, out=tape.h[made])
        tape.reductions.append((children, pair_h, pair_c, gates, tanh_c))

    def forward(self, plan: Plan, draw: bool) -> Tape:
        count, made = len(plan.lengths), len(plan.words)
        end = plan.lengths.cumsum()
        at, depth = end - plan.lengths, np.zeros(count, dtype=np.int64)
        stack = np.zeros((count, plan.lengths.max()), dtype=np.int64)
        h, c = self.params["embed"].new_empty(2, 2 * made - count, self.params["out_w"].shape[1])
        h[:made], c[:made] = self.params["embed"].index_select(0, plan.words).chunk(2, 1)
        tape = Tape(h, c, stack[:, 0])
        for _ in range(2 * plan.lengths.max() - 1):
            can_shift, reduces = at < end, depth > 1
            if len(free := np.flatnonzero(can_shift & reduces)):
                seen = np.stack([stack[free, depth[free] - 2], stack[free, depth[free] - 1], at[free]], axis=1)
                scores = F.linear(h.index_select(0, self.rows(seen)).view(len(free), -1), self.params["act_w"])
                reduces[free] = moves = choose(scores, draw)
                tape.choices.append((free, seen, moves))
            shifting = np.flatnonzero(can_shift & ~reduces)
            stack[shifting, depth[shifting]] = at[shifting]
            at[shifting] += 1
            depth[shifting] += 1
            if len(reducing := np.flatnonzero(reduces)):
                depth[reducing] -= 1
                left = depth[reducing] - 1
                children = np.stack([stack[reducing, left], stack[reducing, left + 1]], axis=1)
                self.reduce(tape, self.rows(children), slice(made, made + len(reducing)))
                stack[reducing, left] = np.arange(made, made + len(reducing))
                made += len(reducing)
        return tape

    @torch.inference_mode()
    def infer(self, plan: Plan) -> Tensor:
        tape = self.forward(plan, draw=False)
        return F.linear(tape.h[self.rows(tape.roots)], self.params["out_w"])

    def learn_classifier(
        self, name: str, x: Tensor, labels: Tensor, weights: Tensor, rate: float
    ) -> tuple[Tensor, Tensor]:
        """A step on a softmax layer's weighted cross-entropy. Returns each row's cost, and the gradient of x."""
        log_probs = F.linear(x, self.params[name]).log_softmax(1)
        d_logits = (log_probs.exp() - F.one_hot(labels, log_probs.shape[1])) * weights[:, None]
        dx = d_logits @ self.params[name]
        self.params[name].addmm_(d_logits.T, x, alpha=-rate)
        return F.nll_loss(log_probs, labels, reduction="none") * weights, dx

    def learn_reductions(self, tape: Tape, dh: Tensor, dc: Tensor, rate: float) -> None:
        _, pair_h, pair_c, gates, tanh_c = (torch.cat(parts) for parts in zip(*tape.reductions, strict=True))
        i, forget, o, u = gates[:, 0], gates[:, 1:3], gates[:, 3], gates[:, 4]
        d_gates = torch.empty_like(gates)  # each gate's gradient, but for the factor dc or dh that the sweep finds
        sigmoid_backward(u, i, grad_input=d_gates[:, 0])
        sigmoid_backward(pair_c, forget, grad_input=d_gates[:, 1:3])
        sigmoid_backward(tanh_c, o, grad_input=d_gates[:, 3])
        tanh_backward(i, u, grad_input=d_gates[:, 4])
        tanh_backward(o, tanh_c, grad_input=tanh_c)
        sizes = [len(children) // 2 for children, *_ in tape.reductions]
        by_node = (dh[-len(gates) :], dc[-len(gates) :], tanh_c, forget, d_gates)
        steps = list(zip(tape.reductions, *(tensor.split(sizes) for tensor in by_node), strict=True))
        for (children, *_), step_dh, step_dc, dh_to_dc, f, d in reversed(steps):
            wide_dc = step_dc.addcmul_(step_dh, dh_to_dc)[:, None]
            d[:, :3].mul_(wide_dc)
            d[:, 3].mul_(step_dh)
            d[:, 4].mul_(step_dc)
            dc.index_copy_(0, children, (f * wide_dc).view(len(children), -1))
            dh.index_add_(0, children, (d.flatten(1) @ self.params["inner_w"]).view(len(children), -1))
        descend(self.params["inner_w"], self.params["inner_b"], d_gates.flatten(1), pair_h, rate)

    @torch.inference_mode()
    def train(self, plan: Plan, rate: float) -> Tensor:
        tape = self.forward(plan, self.sampling)
        dh, dc, roots = torch.zeros_like(tape.h), torch.zeros_like(tape.c), self.rows(tape.roots)
        costs, dh[roots] = self.learn_classifier("out_w", tape.h[roots], plan.labels, dh.new_ones(len(roots)), rate)
        loss = costs.sum()
        if self.sampling and tape.choices:
            examples, seen, moves = (self.rows(np.concatenate(parts)) for parts in zip(*tape.choices, strict=True))
            x = tape.h.index_select(0, seen).view(len(moves), -1)
            rewarded, dx = self.learn_classifier("act_w", x, moves, BASELINE - costs[examples], rate)
            dh.index_add_(0, seen, dx.view(len(seen), -1))
            loss += rewarded.sum()
        if tape.reductions:
            self.learn_reductions(tape, dh, dc, rate)
        d_words = torch.cat([dh[: len(plan.words)], dc[: len(plan.words)]], 1)
        self.params["embed"].index_add_(0, plan.words, d_words, alpha=-rate)
        return loss


IMPLS = {"batched": Batched, "single": Single}
