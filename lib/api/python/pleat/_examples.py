"""Examples on their way into the library, and rows on their way out."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Union

import numpy as np

from . import _native

Path = Union[str, "os.PathLike[str]"]


def encode_path(path: Path | None) -> bytes | None:
    encoded = None if path is None else os.fsencode(path)
    if encoded and b"\0" in encoded:
        raise ValueError("a path holds a NUL")
    return encoded


def read(paths: Path | Iterable[Path], format: str, *, columns: Iterable[str] | None = None) -> list[Any]:
    """The examples in these files, as parse-to-trace(1) reads them: dicts, lists, strings and numbers."""
    names = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    listed = columns if columns is None or isinstance(columns, str) else ",".join(columns)
    return json.loads(_native.read_files(format, tuple(map(encode_path, names)), listed))


class Examples:
    """Examples that `Model.prepare` has traced. An index, a slice or a list of indices gives some of them."""

    def __init__(self, handle: object, count: int) -> None:
        self._handle, self._count = handle, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Examples]:
        raise TypeError("prepared examples cannot be parts of a list; index them with one, or use batches()")

    def __getitem__(self, which: int | slice | Iterable[int]) -> Examples:
        places = np.arange(*which.indices(self._count)) if isinstance(which, slice) else np.ravel(np.asarray(which))
        if places.size and places.dtype.kind not in "iu":
            raise TypeError("examples are chosen by whole numbers")
        if places.size and not -self._count <= places.min() <= places.max() < self._count:
            raise IndexError(f"there are only {self._count} examples")
        chosen = places.astype(np.int64) % max(self._count, 1)
        return Examples(_native.select_examples(self._handle, chosen.tobytes()), len(chosen))

    def batches(self, size: int, *, shuffle: bool = False, seed: int | None = None) -> Iterator[Examples]:
        """One pass over the examples, `size` at a time."""
        order = np.random.default_rng(seed).permutation(self._count) if shuffle else np.arange(self._count)
        return (self[order[first : first + size]] for first in range(0, self._count, size))

    def __repr__(self) -> str:
        return f"<{self._count} prepared examples>"


def listed(examples: Iterable[Any]) -> list[Any]:
    if isinstance(examples, (str, bytes, os.PathLike, Mapping)):
        raise TypeError("give a list of examples: [example] for one, or pleat.read(path, format) for a file")
    if hasattr(examples, "columns") and hasattr(examples, "to_dict"):  # a data frame iterates over its columns' names
        return examples.to_dict("records")
    return list(examples)


class Rows:
    """What the examples of one pass gave to an output, as pleat_output_rows."""

    def __init__(self, name: str, starts: bytearray, shapes: bytearray, values: bytearray) -> None:
        self.name = name
        self.starts: list[int] = np.frombuffer(starts, np.int64).tolist()
        self.shapes = np.frombuffer(shapes, np.int64).reshape(-1, 5)
        self.values = np.frombuffer(values, np.float32)

    def by_example(self, values: Any, split: Callable[[Any, list[int]], Sequence[Any]]) -> Sequence[Any]:
        """Views of `values`, which is laid out as this output's. An example whose rows differ in shape gets a list."""
        bounds = list(zip(self.starts, self.starts[1:]))
        if (self.shapes == self.shapes[:1]).all():
            rank, *sizes = self.shapes[0].tolist() if len(self.shapes) else [0]
            return split(values.reshape(len(self.shapes), *sizes[:rank]), [end - first for first, end in bounds])
        shapes = [sizes[:rank] for rank, *sizes in self.shapes.tolist()]
        groups = [shapes[first:end] for first, end in bounds]
        parts = []
        for part, own in zip(split(values, [sum(map(math.prod, own)) for own in groups]), groups):
            if any(shape != own[0] for shape in own):
                rows = split(part, [math.prod(shape) for shape in own])
                parts.append([row.reshape(shape) for row, shape in zip(rows, own)])
            else:
                parts.append(part.reshape(len(own), *own[0]) if own else part)
        return parts


def split_array(array: np.ndarray, lengths: list[int]) -> list[np.ndarray]:
    end = 0
    return [array[end : (end := end + length)] for length in lengths]
