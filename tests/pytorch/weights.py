"""Writes the samples beside this file. It needs PyTorch, safetensors, huggingface_hub and gensim."""

from pathlib import Path

import numpy as np
import torch
from gensim.models import KeyedVectors
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

HERE = Path(__file__).parent

numbers = {
    "int8": [-128, 0, 127],
    "int16": [-32768, 0, 32767],
    "uint16": [0, 1, 65535],
    "uint32": [0, 1, 4294967295],
    "bool": [0, 1, 1],
    "float8_e4m3fn": [-448, 2**-9, 1.125],
    "float8_e5m2": [-57344, 0.25, 1.25],
    "float64": [-1e30, 0, 0.1],
}
tensors = {f"_orig_mod.fc.{name}": torch.tensor(row, dtype=getattr(torch, name)) for name, row in numbers.items()}
tensors["module._orig_mod.bias"] = torch.tensor([4.0, 5, 6])
tensors["net._orig_mod.head.weight"] = torch.tensor([7.0, 8])
save_file(tensors, HERE / "types.safetensors")

(HERE / "shards").mkdir(exist_ok=True)
rows = {"first.weight": [1.0, 2], "second.weight": [3.0, 4], "bias": [5.0, 6, 7]}
save_torch_state_dict({name: torch.tensor(row) for name, row in rows.items()}, HERE / "shards", max_shard_size=12)

words = ["new york", "new", "new abc", "são paulo fc", "a b", "old", "route 66"]
vectors = np.random.default_rng(1).normal(size=(len(words), 4)).astype(np.float32)
vectors[5, :1] = np.frombuffer(b"ab >", np.float32)  # a vector that starts like a second word
table = KeyedVectors(4)
table.add_vectors(words, vectors)
table.save_word2vec_format(str(HERE / "phrases.bin"), binary=True)
table.save_word2vec_format(str(HERE / "phrases.txt"))
