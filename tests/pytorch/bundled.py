"""Usage: bundled.py MODEL... Writes MODEL.npz here: examples, weights, and PyTorch's losses and gradients for them.

The PyTorch forms are the benchmark's peers. The tools must be on the PATH.
"""

import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "reference"), str(HERE.parents[1] / "scripts/bench")]

from compare import Comparison  # noqa: E402
from peers.common import Checkpoint  # noqa: E402

PEERS = {
    "bilstm-crf": ("torch_crf", "packed"),
    "biaffine-parser": ("torch_parser", "packed"),
    "gat": ("torch_gat", "eager"),
    "graph-sage": ("torch_graph_conv", "edges"),
    "mpnn": ("torch_mpnn", "eager"),
    "seq2seq": ("torch_seq2seq", "batched"),
    "transformer-tagger": ("torch_transformer", "padded"),
}


def write(name: str) -> None:
    examples = Comparison(name, [], stored=False).examples
    checkpoint, (module, impl) = Checkpoint("model.h5", torch.device("cpu")), PEERS[name]
    for tensor in checkpoint.params.values():
        tensor.requires_grad_().grad = torch.zeros_like(tensor)

    def loss(example: dict) -> float:
        if example.get("tokens") == []:  # which PyTorch's LSTM and attention do not take
            return 0
        peer = import_module(f"peers.{module}").IMPLS[impl](checkpoint)
        return float(peer.backward(peer.plan([peer.parse(json.dumps(example))])))

    arrays = {"examples": json.dumps(examples).encode(), "losses": [loss(example) for example in examples]}
    for key, tensor in checkpoint.params.items():
        arrays |= {key: tensor.detach().numpy(), f"gradient of {key}": tensor.grad.numpy()}
    np.savez_compressed(HERE / f"{name}.npz", **arrays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for model in sys.argv[1:]:
            write(model)
