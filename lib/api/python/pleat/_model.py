"""Models: made, run, trained and saved."""

from __future__ import annotations

import json
import os
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np

from . import _native
from ._examples import Examples, Path, Rows, encode_path, listed, split_array
from ._profile import Profile, make_profile
from ._progress import Bar

USUAL_THREADS = -2
# `run` goes in parts, which grow until one takes this long, so that it can be interrupted.
FIRST_PART, LARGEST_PART, SECONDS_A_PART = 8, 256, 0.25  # in batches


class Model:
    """A model with its vocabularies, weights and optimiser. `load`, `create` and `pretrained` make one, and take:

    threads: how many work on a batch; by default the cores, up to 8.
    device: "cpu", "cuda" or "cuda:N".
    precision: "float32", "tf32", "bf16" or "int8", as in run-forward(1).
    seed: for fresh weights and for random draws.
    max_pauses: how often one example may read a value.

    Threads may share a model; they take turns.
    """

    def __init__(
        self,
        origin: tuple[Any, ...],
        *,
        threads: int | None = None,
        device: str = "cpu",
        precision: str = "float32",
        seed: int = 0,
        max_pauses: int = 0,
    ) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise ValueError("threads must be from 1 to 1024")
        self._options: dict[str, Any] = dict(
            threads=threads, device=device, precision=precision, seed=seed, max_pauses=max_pauses
        )
        self._handle, self._format, notes = _native.open_model(
            *origin, threads or USUAL_THREADS, device, seed, max_pauses
        )
        self._lock = threading.RLock()
        self._calling_back: int | None = None  # the thread in which training does so
        self._parameters: dict[str, np.ndarray] | None = None
        self._kept: object = None  # stands for the forward pass whose values the library still holds
        self._modules: weakref.WeakSet[Any] = weakref.WeakSet()  # of PyTorch, whose parameters may be given other data
        if precision != "float32":
            self._call(_native.set, "precision", precision)
        for note in notes.splitlines():
            warnings.warn(note, stacklevel=3)

    def _turn(self) -> threading.RLock:
        # On a GPU any of the library's threads may call back, and it would wait for the lock for ever.
        if self._calling_back == threading.get_ident() and self._options["device"] != "cpu":
            raise _native.Error("the weights are on the GPU until training ends")
        return self._lock

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._turn():
            self._kept = None
            return function(self._handle, *arguments)

    def _follow_modules(self) -> None:
        with self._turn():
            for module in self._modules:
                module._take_back()

    def _convert(self, examples: Iterable[Any] | Examples, first: int = 0, tensors: list[Any] | None = None) -> object:
        if isinstance(examples, Examples):
            return examples._handle
        return _native.convert(listed(examples), self._format, first, tensors)

    def _forward(
        self,
        examples: object,
        *,
        training: bool = False,
        backward: bool = False,
        seed: int = 0,
        batch: int = 0,
        fresh: bool = True,
    ) -> tuple[str, np.ndarray, list[Rows]]:
        changed = fresh and self._parameters is not None  # whoever has the views may have written to them
        text, losses, outputs = self._call(_native.forward, examples, changed, training, backward, seed, batch)
        return text, np.frombuffer(losses, np.float32), [Rows(*output) for output in outputs]

    @property
    def parameters(self) -> Mapping[str, np.ndarray]:
        """The weights by name. They are not copies: writing to one changes the model."""
        if self._parameters is None:
            views = {}
            for name, sizes, address in self._call(_native.parameters):
                shape = tuple(np.frombuffer(sizes, np.int64).tolist())
                layout = {"version": 3, "typestr": "<f4", "shape": shape, "data": (address, False)}
                views[name] = np.asarray(SimpleNamespace(__array_interface__=layout, owner=self._handle))
            self._parameters = views
        return MappingProxyType(self._parameters)

    def vocabulary(self, name: str) -> list[str]:
        """A vocabulary's entries, in the order of their rows."""
        return self._call(_native.entries, name)

    def prepare(self, examples: Iterable[Any] | Examples) -> Examples:
        """Converts and traces examples once, for any number of runs or epochs of this model.

        No gradient could reach the tensors in them, so those that require one are refused.
        """
        return self._prepare(examples, [])

    def _prepare(self, examples: Iterable[Any] | Examples, tensors: list[Any] | None = None) -> Examples:
        if isinstance(examples, Examples):
            return examples
        values = listed(examples)
        return Examples(self._call(_native.prepare, self._convert(values, 0, tensors)), len(values))

    def run(self, examples: Iterable[Any] | Examples, *, batch: int = 64) -> list[dict[str, Any]]:
        """For each example its `id`, `loss`, `metrics` and `outputs`, as from run-forward --json.

        An output of numbers is an array whose first axis counts the `output` statements that the example reached.
        """
        if batch < 1:
            raise ValueError("batch must be at least 1")
        values = examples if isinstance(examples, Examples) else listed(examples)
        results: list[dict[str, Any]] = []
        batches = FIRST_PART
        self._follow_modules()
        while (first := len(results)) < len(values):
            start = time.monotonic()
            part = self._convert(values[first : first + batches * batch], first)
            text, losses, outputs = self._forward(part, batch=batch, fresh=not first)
            given = json.loads(text)
            for result, loss in zip(given, losses.tolist()):
                result["loss"] = loss
            for rows in outputs:
                for result, array in zip(given, rows.by_example(rows.values, split_array)):
                    if result["outputs"][rows.name] is None:
                        result["outputs"][rows.name] = array
            results += given
            if time.monotonic() - start < SECONDS_A_PART:
                batches = min(2 * batches, LARGEST_PART)
        return results

    def train(
        self,
        examples: Iterable[Any] | Examples,
        *,
        valid: Iterable[Any] | Examples | None = None,
        epochs: int = 1,
        batch: int | None = None,
        max_calls: int | None = None,
        seed: int | None = None,
        shuffle: bool | None = None,
        by_length: bool | None = None,
        monitor: str | None = None,
        patience: int | None = None,
        output: Path | None = None,
        best: Path | None = None,
        save_every: int | None = None,
        log_every: int | None = None,
        valid_every: int | None = None,
        progress: bool = True,
        callback: Callable[[dict[str, Any]], object] | None = None,
        optimizer: str | None = None,
        **settings: Any,
    ) -> list[dict[str, Any]]:
        """Trains by the loop of train(1), whose options these are, and returns the lines of its log.

        `settings` are the optimiser's, such as lr=0.05 or freeze=["embed"]. The model remembers them, and the batches.
        `callback` gets each line of the log, and stops training by returning False. After that, or after Ctrl-C, the
        model has finished a step, and training it again goes on from there.
        """
        log: list[dict[str, Any]] = []
        bar = Bar() if progress else None

        def hear(epoch: int, done: int, total: int, loss: float, line: str | None) -> bool:
            if line is None:
                if bar:
                    bar.step(epoch, done, total, loss)
                return True
            log.append(json.loads(line))
            if bar:
                bar.report(log[-1])
            self._calling_back = threading.get_ident()
            try:
                answer = callback(log[-1]) if callback else None
            finally:
                self._calling_back = None
            return answer is None or bool(answer)

        if not epochs:
            raise ValueError("epochs must be at least 1")
        data = [None if part is None else self._prepare(part)._handle for part in (examples, valid)]
        counts = [count or 0 for count in (epochs, batch, max_calls, patience, save_every, log_every, valid_every)]
        switches = [0 if switch is None else 1 if switch else -1 for switch in (shuffle, by_length)]
        files = [encode_path(path) for path in (output, best)]
        with self._turn():
            self._follow_modules()
            for name, values in {"optimizer": optimizer, **settings}.items():
                for value in values if isinstance(values, (list, tuple)) else [] if values is None else [values]:
                    self._call(_native.set, name.replace("_", "-"), str(value))
            try:
                self._call(
                    _native.train, *data, *counts, -1 if seed is None else seed, *switches, *files, monitor, hear
                )
            finally:
                self._kept = None
                if bar:
                    bar.close()
        return log

    def save(self, path: Path) -> None:
        """Writes a checkpoint, which the tools read."""
        self._follow_modules()
        self._call(_native.save, None, encode_path(path))

    def save_traces(self, examples: Iterable[Any] | Examples, path: Path) -> None:
        """Writes examples for the tools, as parse-to-trace(1) would."""
        self._call(_native.save, self._prepare(examples)._handle, encode_path(path))

    def profile(self, examples: Iterable[Any] | Examples, *, batch: int = 64, forward: bool = False) -> Profile:
        """The page of `profile --html` for training on these examples, or with `forward` for running them."""
        with tempfile.TemporaryDirectory() as folder:
            checkpoint, traces = os.path.join(folder, "model.h5"), os.path.join(folder, "examples.h5")
            self.save(checkpoint)
            self.save_traces(examples, traces)
            options = [f"--{name.replace('_', '-')}={value}" for name, value in self._options.items() if value]
            return make_profile(["-c", checkpoint, f"--batch={batch}", *options, *["--forward"] * forward, traces])

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := os.path.join(folder, "model.h5"))
            with open(path, "rb") as file:
                return from_bytes, (file.read(), self._options)


def from_bytes(checkpoint: bytes, options: dict[str, Any]) -> Model:
    with tempfile.NamedTemporaryFile() as file:
        file.write(checkpoint)
        file.flush()
        return load(file.name, **options)


def load(path: Path, **options: Any) -> Model:
    """The model in a checkpoint. `Model` lists the options."""
    return Model((encode_path(os.fspath(path)), None, None, (), None, None), **options)


def origin_of(
    source: Path | None, examples: Iterable[Any] | None, defines: Mapping[str, Any] | None, folder: Path | None
) -> tuple[Any, ...]:
    is_text = isinstance(source, str) and ("\n" in source or "{" in source)
    constants = tuple(
        f"{name}={str(value).lower() if isinstance(value, (bool, np.bool_)) else value}".encode()
        for name, value in (defines or {}).items()
    )
    values = (
        examples._handle
        if isinstance(examples, Examples)
        else None
        if examples is None
        else _native.convert(listed(examples), None, 0, None)
    )
    return (
        None,
        None if is_text else encode_path(source),
        source if is_text else None,
        constants,
        encode_path(folder),
        values,
    )


def create(
    source: Path, examples: Iterable[Any] | None = None, *, defines: Mapping[str, Any] | None = None, **options: Any
) -> Model:
    """A model with fresh weights, from its text, its file or a bundled name. `Model` lists the options.

    Its vocabularies are built from `examples`, and `defines` overrides its constants.
    """
    return Model(origin_of(source, examples, defines, None), **options)


def pretrained(
    folder: Path,
    examples: Iterable[Any] | None = None,
    *,
    source: Path | None = None,
    defines: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """A published encoder from its folder, or a model `source` that starts from one. See pleat-pretrained(7)."""
    return Model(origin_of(source, examples, defines, os.fspath(folder)), **options)


def load_plugin(path: Path) -> None:
    """Loads a pleat-plugin(3) for the whole process. Call it before other threads use Pleat."""
    _native.load_plugin(encode_path(path))
