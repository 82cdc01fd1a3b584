"""Sentence embeddings from all-MiniLM-L6-v2 on the CPU, by the runtimes that people use for it.

A pass tokenises every line, runs the encoder in batches, and takes the normalised mean of each line's states.
The order `sorted` sorts the whole input by length first, as sentence-transformers does; `arrival` keeps its order.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL, ONNX_MODEL, LONGEST = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2", 256

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Encoder = Callable[[Ints, Ints], Floats]  # padded ids and their mask, to states


@cache
def folder() -> str:
    return snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def onnx_file(precision: str) -> str:
    return hf_hub_download(ONNX_MODEL, "onnx/model_quantized.onnx" if precision == "int8" else "onnx/model.onnx")


def feed(ids: Ints, mask: Ints) -> dict[str, Ints]:
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def pytorch(precision: str, threads: int) -> Encoder:
    import torch
    from transformers import AutoModel

    torch.set_num_threads(threads)
    model = AutoModel.from_pretrained(folder(), dtype={"f32": torch.float32, "bf16": torch.bfloat16}[precision]).eval()

    @torch.inference_mode()
    def encode(ids: Ints, mask: Ints) -> Floats:
        return model(torch.from_numpy(ids), torch.from_numpy(mask)).last_hidden_state.float().numpy()

    return encode


def onnxruntime(precision: str, threads: int) -> Encoder:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(onnx_file(precision), options)
    return lambda ids, mask: session.run(None, feed(ids, mask))[0]


def openvino(precision: str, threads: int) -> Encoder:
    import openvino as ov

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
    model = ov.Core().compile_model(onnx_file(precision), "CPU", settings)
    return lambda ids, mask: model(feed(ids, mask))[0]


def ctranslate2(precision: str, threads: int) -> Encoder:
    import ctranslate2 as ct2

    with tempfile.TemporaryDirectory() as converted:
        ct2.converters.TransformersConverter(folder()).convert(converted, force=True)
        model = ct2.Encoder(
            converted, compute_type={"f32": "float32", "int8": "int8"}[precision], intra_threads=threads
        )
    return lambda ids, mask: np.array(
        model.forward_batch([row[:n].tolist() for row, n in zip(ids, mask.sum(1), strict=True)]).last_hidden_state
    )


IMPLS = {
    "pytorch": (pytorch, ("f32", "bf16")),
    "onnxruntime": (onnxruntime, ("f32", "int8")),
    "openvino": (openvino, ("f32", "bf16")),
    "ctranslate2": (ctranslate2, ("f32", "int8")),
}


def embed(encode: Encoder, tokenizer: Tokenizer, lines: list[str], batch: int, order: str) -> tuple[Floats, int]:
    """Each line's embedding, in input order, and the number of tokens."""
    rows = [encoding.ids for encoding in tokenizer.encode_batch(lines)]
    places = sorted(range(len(rows)), key=lambda i: len(rows[i])) if order == "sorted" else list(range(len(rows)))
    parts = []
    for first in range(0, len(rows), batch):
        chosen = [rows[i] for i in places[first : first + batch]]
        lengths = np.array([len(row) for row in chosen])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(chosen)
        sums = (mask[:, None, :].astype(np.float32) @ encode(ids, mask.astype(np.int64)))[:, 0]
        parts.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
    return np.concatenate(parts)[np.argsort(places)], sum(map(len, rows))
