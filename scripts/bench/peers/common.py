"""What the peers share: Pleat's checkpoint, one interface, and an SGD step through autograd."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import h5py
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Example = TypeVar("Example")
Plan = TypeVar("Plan")
Ints: TypeAlias = NDArray[np.int64]

sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input  # (g, y) -> g y (1 - y)
tanh_backward = torch.ops.aten.tanh_backward.grad_input  # (g, y) -> g (1 - y y)


class Checkpoint:
    """The weights and vocabularies of a Pleat checkpoint, so that both sides compute the same thing."""

    def __init__(self, path: str, device: torch.device) -> None:
        self.device = device
        with h5py.File(path) as file:
            self.params = {name: torch.from_numpy(data[()]).to(device) for name, data in file["params"].items()}
            self.vocab: dict[str, dict[str, int]] = {
                name: {text: number for number, text in enumerate(data.asstr()[()])}
                for name, data in file.get("vocab", {}).items()
            }


class Peer(ABC, Generic[Example, Plan]):
    """`parse` is not timed. `plan` does a batch's index work; `infer` and `train` do its arithmetic."""

    one_at_a_time = False  # takes batches of one, whatever the case asks for
    least_count = 1  # the fewest examples that make a fair pass
    compiles = False  # on its first batch
    sampling = True  # whether training draws its decisions; a check turns this off

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.device = checkpoint.device
        self.params = checkpoint.params
        self.vocab = checkpoint.vocab

    def batches(self, examples: Sequence[Example], size: int) -> list[Sequence[Example]]:
        return [examples[i : i + size] for i in range(0, len(examples), size)]

    def entries(self, vocab: str, strings: Sequence[str]) -> Ints:
        return np.array([self.vocab[vocab].get(text, 0) for text in strings], dtype=np.int64)

    def column(self, vocab: str, records: Sequence[dict[str, str]], field: str) -> Ints:
        return self.entries(vocab, [record[field] for record in records])

    def upload(self, *arrays: Ints) -> Sequence[Tensor]:
        """Moves flat index arrays to the device in one transfer."""
        joined = torch.from_numpy(np.concatenate(arrays))
        if self.device.type == "cuda":
            joined = joined.pin_memory().to(self.device, non_blocking=True)
        return joined.split_with_sizes([len(array) for array in arrays])

    @abstractmethod
    def parse(self, line: str) -> Example: ...

    @abstractmethod
    def plan(self, examples: Sequence[Example]) -> Plan: ...

    @abstractmethod
    def infer(self, plan: Plan) -> object: ...

    @abstractmethod
    def train(self, plan: Plan, rate: float) -> Tensor:
        """Takes one SGD step on the summed loss, and returns the loss before it."""


class AutogradPeer(Peer[Example, Plan]):
    """A peer whose backward pass is PyTorch's. Only the used rows of a table are updated."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.dense: list[Tensor] = []
        self.origins: list[Tensor] = []  # of each of those, the part of the checkpoint that it is a copy of
        self.lookups: list[tuple[Tensor, Tensor, Tensor]] = []  # table, rows, their copy

    def trained(self, tensor: Tensor) -> Tensor:
        self.dense.append(tensor.detach().contiguous().requires_grad_())
        self.origins.append(tensor)
        return self.dense[-1]

    def take(self, *names: str) -> list[Tensor]:
        return [self.trained(self.params[name]) for name in names]

    def take_layers(self, *names: str) -> list[list[Tensor]]:
        """Stacked parameters, a layer at a time, so that the backward pass has no slices to put together."""
        return [[self.trained(part) for part in layer] for layer in zip(*map(self.params.get, names), strict=True)]

    def adopt(self, module: torch.nn.Module, weights: dict[str, Tensor]) -> None:
        """Gives a module these weights and trains them. Its other weights stay zero."""
        for name, param in module.to(self.device).named_parameters():
            param.data.copy_(weights.get(name, torch.zeros(())))
            if param.requires_grad_(name in weights).requires_grad:
                self.dense.append(param)
                self.origins.append(weights[name])

    def make_lstm(self, *layers: str, reverse: str = "") -> torch.nn.LSTM:
        """An nn.LSTM from the weights LAYER_w and LAYER_b, in lstm.pleat's layout. One layer may have a reverse."""
        rows, columns = self.params[f"{layers[0]}_w"].shape
        hidden, weights = rows // 4, {}
        for k, layer in [*enumerate(layers), *[("0_reverse", reverse)] * bool(reverse)]:
            weights[f"weight_ih_l{k}"] = self.params[f"{layer}_w"][:, :-hidden]
            weights[f"weight_hh_l{k}"] = self.params[f"{layer}_w"][:, -hidden:]
            weights[f"bias_ih_l{k}"] = self.params[f"{layer}_b"]
        lstm = torch.nn.LSTM(columns - hidden, hidden, len(layers), bidirectional=bool(reverse))
        self.adopt(lstm, weights)
        return lstm

    def look_up(self, table: str, rows: Tensor) -> Tensor:
        x = self.params[table].index_select(0, rows)
        if torch.is_grad_enabled():
            self.lookups.append((self.params[table], rows, x.requires_grad_()))
        return x

    @abstractmethod
    def predict(self, plan: Plan) -> object: ...

    @abstractmethod
    def loss(self, plan: Plan) -> Tensor: ...

    @torch.inference_mode()
    def infer(self, plan: Plan) -> object:
        return self.predict(plan)

    def train(self, plan: Plan, rate: float) -> Tensor:
        self.lookups = []
        loss = self.loss(plan)
        grads = torch.autograd.grad(loss, [*self.dense, *(x for _, _, x in self.lookups)], materialize_grads=True)
        with torch.no_grad():
            if self.dense:
                torch._foreach_add_(self.dense, grads[: len(self.dense)], alpha=-rate)
            for (table, rows, _), grad in zip(self.lookups, grads[len(self.dense) :], strict=True):
                table.index_add_(0, rows, grad, alpha=-rate)
        return loss.detach()

    def backward(self, plan: Plan) -> Tensor:
        """Adds the loss's gradient to that of each of the checkpoint's tensors, which must require one."""
        loss = self.loss(plan)
        loss.backward()
        torch.autograd.backward(self.origins, [copy.grad for copy in self.dense])
        return loss.detach()


def sorted_by_length(peer: type[Peer[Any, Any]]) -> type[Peer[Any, Any]]:
    """The same on examples that are first sorted by length, so that its batches are not shuffled ones."""

    def batches(self: Peer[Any, Any], examples: Sequence[Any], size: int) -> list[Sequence[Any]]:
        return peer.batches(self, sorted(examples, key=len), size)

    return type(f"Sorted{peer.__name__}", (peer,), {"batches": batches, "least_count": 1024})


def pad(sequences: Sequence[Ints]) -> tuple[Ints, NDArray[np.bool_]]:
    """The sequences as the columns of a grid, and which of its places are real."""
    lengths = np.array([len(sequence) for sequence in sequences])
    real = np.arange(lengths.max())[:, None] < lengths
    grid = np.zeros(real.shape, dtype=np.int64)
    grid.T[real.T] = np.concatenate(sequences)
    return grid, real


def binary_lstm(gates: Tensor, c_left: Tensor, c_right: Tensor) -> tuple[Tensor, Tensor]:
    """The binary TreeLSTM's h and c, from the gates i, fl, fr, o and u before their activations."""
    sigmoids, u = gates.split(4 * c_left.shape[1], 1)
    i, f_left, f_right, o = sigmoids.sigmoid().chunk(4, 1)
    c = (i * u.tanh()).addcmul(f_left, c_left).addcmul(f_right, c_right)
    return o * c.tanh(), c


def descend(weight: Tensor, bias: Tensor, d_outputs: Tensor, inputs: Tensor, rate: float) -> None:
    """An SGD step on a linear layer, without storing the weight's gradient."""
    weight.addmm_(d_outputs.T, inputs, alpha=-rate)
    bias.add_(d_outputs.sum(0), alpha=-rate)
