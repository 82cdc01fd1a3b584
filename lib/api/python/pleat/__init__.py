"""Dynamic batching for neural networks over trees, sequences and graphs. The manual is pleat-python(3).

model = pleat.load("model.h5")
model.run(examples)[0]["outputs"]["logits"]
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._examples import Examples, read
from ._model import Model, create, load, load_plugin, pretrained
from ._native import Error
from ._native import version as __version__
from ._profile import Profile

if TYPE_CHECKING:
    from . import torch as torch

__all__ = [
    "Error",
    "Examples",
    "Model",
    "Profile",
    "__version__",
    "create",
    "load",
    "load_plugin",
    "pretrained",
    "read",
]


def __getattr__(name: str) -> Any:
    if name == "torch":  # PyTorch is optional, and slow to import
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
