"""A Pleat model as a layer in PyTorch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from . import _native
from ._examples import Examples, Rows
from ._model import Model

__all__ = ["Module"]


def _lies_in(weight: torch.Tensor, view: np.ndarray) -> bool:
    return weight.data_ptr() == view.ctypes.data and weight.dtype == torch.float32 and weight.is_contiguous()


@contextmanager
def _computing_with(model: Model, weights: Iterable[torch.Tensor]) -> Iterator[None]:
    """Lends the model the weights that are not its own, as in functional_call. They may be views of its own."""
    with model._turn():
        pairs = zip(model.parameters.values(), weights)
        lent = [(view, view.copy(), weight.detach().clone()) for view, weight in pairs if not _lies_in(weight, view)]
        try:
            for view, _, weight in lent:
                torch.from_numpy(view).copy_(weight)
            yield
        finally:
            for view, own, _ in lent:
                view[...] = own


@dataclass
class _Pass:
    module: Module
    examples: object
    training: bool
    seed: int
    text: str = ""
    outputs: list[Rows] = field(default_factory=list)

    def run(self, backward: bool) -> list[torch.Tensor]:
        """The losses, and each output's values."""
        model = self.module.model
        self.text, losses, self.outputs = model._forward(
            self.examples, training=self.training, backward=backward, seed=self.seed
        )
        model._kept = self.examples, id(self)
        return [torch.from_numpy(values) for values in (losses, *(rows.values for rows in self.outputs))]


def _weight_gradient(given: Any, weight: torch.Tensor, sparse: bool) -> torch.Tensor | None:
    if given is None:
        return None
    values = torch.from_numpy(np.frombuffer(given[0], np.float32))
    if given[1] is None or not weight.dim():
        gradient = values.view(weight.shape)
        return (gradient.to_sparse(1) if sparse else gradient).to(weight)
    rows = torch.from_numpy(np.frombuffer(given[1], np.int32).astype(np.int64))
    values = values.view(len(rows), *weight.shape[1:])
    if sparse:
        return torch.sparse_coo_tensor(rows[None], values, weight.shape, check_invariants=False).to(weight)
    return values.new_zeros(weight.shape).index_copy_(0, rows, values).to(weight)


class _Function(torch.autograd.Function):
    """Its tensors are the weights, and then those inside the examples."""

    @staticmethod
    def forward(context: Any, job: _Pass, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.job = job
        context.set_materialize_grads(False)
        context.save_for_backward(*tensors)
        with _computing_with(job.module.model, tensors):
            return tuple(job.run(backward=True))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        job, tensors = context.job, context.saved_tensors
        model = job.module.model
        inputs = tensors[len(model.parameters) :]
        sizes = [tensor.numel() for tensor in inputs]
        seeds = tuple(None if part is None else part.float().numpy(force=True).tobytes() for part in upstream)
        with _computing_with(model, tensors):
            if model._kept != (job.examples, id(job)):  # another pass has taken its place
                job.run(backward=True)
            weights, numbers = model._call(_native.backward, seeds, sum(sizes))
        parts = torch.from_numpy(np.frombuffer(numbers, np.float32)).split(sizes) if sizes else ()
        return (
            None,
            *(
                _weight_gradient(given, weight, name in job.module.sparse) if weight.requires_grad else None
                for name, given, weight in zip(model.parameters, weights, tensors)
            ),
            *(part.view(tensor.shape).to(tensor) for part, tensor in zip(parts, inputs)),
        )


class Module(torch.nn.Module):
    """A torch.nn.Module whose parameters are the model's, by name and not copied.

    `sparse` names the parameters that get sparse gradients, as with torch.nn.Embedding(sparse=True). For a large table
    and an optimiser that takes those, such as SGD, Adagrad or SparseAdam, that is much faster.
    """

    def __init__(self, model: Model, *, sparse: Iterable[str] = ()) -> None:
        super().__init__()
        self.model = model
        self.sparse = {sparse} if isinstance(sparse, str) else set(sparse)
        for name in self.sparse - model.parameters.keys():
            raise KeyError(f"the model has no parameter '{name}'")
        for name, view in model.parameters.items():
            self._parameters[name] = torch.nn.Parameter(torch.from_numpy(view))  # a name may hold a dot
        self._own = dict(self._parameters)  # and not those that functional_call puts in their place
        self._like = torch.empty(0, dtype=torch.float32, device="cpu")  # has the type and the device of the outputs
        model._modules.add(self)

    def _take_back(self) -> None:
        """Moves into the model's memory any parameter that was given other data, as by vector_to_parameters."""
        views = self.model.parameters
        own = [(views[name], weight) for name, weight in self._own.items() if weight is not None]
        moved = [(view, weight, weight.detach().clone()) for view, weight in own if not _lies_in(weight, view)]
        for view, weight, values in moved:
            weight.data = torch.from_numpy(view).copy_(values)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Module:
        self._like = fn(self._like)
        return self

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        super().register_parameter(name, param)
        if name in self._own:
            self._own[name] = param
            self._take_back()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.model._modules.add(self)
        self._take_back()  # a copy shares its own model's memory

    def forward(self, examples: Iterable[Any] | Examples) -> dict[str, Any]:
        """For each output a list with a tensor for each example, and as "loss" one tensor of the examples' losses.

        Gradients flow from these to the parameters, and to tensors inside the examples. Outputs that are not numbers
        are as from `Model.run`.
        """
        self._take_back()
        inputs: list[torch.Tensor] = []
        handle = self.model._convert(examples, 0, inputs if torch.is_grad_enabled() else None)
        seed = int(torch.randint(2**62, ())) if self.training else 0
        job = _Pass(self, handle, self.training, seed)
        weights = [
            self._parameters[name] if name in self._parameters else getattr(self, name)
            for name in self.model.parameters
        ]
        if torch.is_grad_enabled() and (inputs or any(weight.requires_grad for weight in weights)):
            losses, *flat = _Function.apply(job, *weights, *inputs)
        else:
            with _computing_with(self.model, weights):
                losses, *flat = job.run(backward=False)
        others = [result["outputs"] for result in json.loads(job.text)]
        answer = {"loss": losses.to(self._like)}
        for rows, values in zip(job.outputs, flat):
            parts = rows.by_example(values.to(self._like), torch.Tensor.split_with_sizes)
            answer[rows.name] = [part if own[rows.name] is None else own[rows.name] for part, own in zip(parts, others)]
        return answer
