"""What the peers on bidirectional LSTMs share: a batch of sentences, packed or padded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .common import AutogradPeer, Ints, pad, sorted_by_length


@dataclass(frozen=True)
class Plan:
    """A batch in time-major order, longest sentence first."""

    columns: Sequence[Tensor]  # each with a number for every real token
    places: Tensor  # of the real tokens in the flattened mask
    mask: Tensor  # [steps, sentences]: where there is a token
    mirror: Tensor  # for each place, the one that it has when each sentence is reversed
    batch_sizes: Tensor  # sentences alive at each step, on the CPU


class Bidirectional(AutogradPeer[Ints, Plan]):
    """An example is [tokens, columns]. Padding lets oneDNN run the LSTM, and always comes after a sentence."""

    packs = False

    def plan(self, sentences: Sequence[Ints]) -> Plan:
        sentences = sorted(sentences, key=len, reverse=True)
        grids, masks = zip(*(pad([sentence[:, k] for sentence in sentences]) for k in range(sentences[0].shape[1])))
        alive, steps = masks[0], np.arange(len(masks[0]))[:, None]
        mirror = np.where(alive, alive.sum(0) - 1 - steps, steps) * len(sentences) + np.arange(len(sentences))
        indices = np.flatnonzero(alive), alive.ravel(), mirror.ravel()
        *columns, places, mask, mirrored = self.upload(*(grid[alive] for grid in grids), *indices)
        return Plan(columns, places, mask.view(alive.shape).bool(), mirrored, torch.from_numpy(alive.sum(1)))

    def spread(self, rows: Tensor, plan: Plan) -> Tensor:
        """The real tokens' rows as [steps, sentences, ...]."""
        grid = rows.new_zeros(plan.mask.numel(), *rows.shape[1:]).index_copy_(0, plan.places, rows)
        return grid.unflatten(0, plan.mask.shape)

    def make_layer(self, forward: str, backward: str) -> list[torch.nn.LSTM]:
        if self.packs:
            return [self.make_lstm(forward, reverse=backward)]
        return [self.make_lstm(forward), self.make_lstm(backward)]

    def read(self, layer: list[torch.nn.LSTM], x: Tensor, plan: Plan) -> Tensor:
        """Takes and gives a row for each real token."""
        if self.packs:
            return layer[0](PackedSequence(x, plan.batch_sizes))[0].data
        grid = self.spread(x, plan)
        mirrored = grid.flatten(0, 1).index_select(0, plan.mirror).view(grid.shape)
        forward, backward = (lstm(steps)[0].flatten(0, 1) for lstm, steps in zip(layer, (grid, mirrored)))
        return torch.cat([forward.index_select(0, plan.places), backward.index_select(0, plan.mirror[plan.places])], 1)


def forms(peer: type[Bidirectional]) -> dict[str, type]:
    return {"padded": peer, "packed": type("Packed", (peer,), {"packs": True}), "sorted": sorted_by_length(peer)}
