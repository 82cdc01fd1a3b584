"""Fine-tunes data/early-exit.pleat in PyTorch, on shuffled and padded batches, and prints the seconds of the epoch.

Usage: torch_encoder.py FOLDER EXAMPLES.jsonl THREADS
"""

from __future__ import annotations

import json
import random
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

BATCH, LONGEST = 32, 256


def main(folder: str, path: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    examples = [json.loads(line) for line in Path(path).read_text().splitlines()]
    random.Random(0).shuffle(examples)
    tokenizer, encoder = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).train()
    width, layers = encoder.config.hidden_size, encoder.config.num_hidden_layers
    exits = torch.nn.ModuleList(torch.nn.Linear(width, 2) for _ in range(layers))
    groups = [{"params": encoder.parameters(), "lr": 1e-4}, {"params": exits.parameters(), "lr": 1e-3}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    batches = [examples[first : first + BATCH] for first in range(0, len(examples), BATCH)]
    settings = {"padding": True, "truncation": True, "max_length": LONGEST, "return_tensors": "pt"}
    inputs = [tokenizer([example["text"] for example in batch], **settings) for batch in batches]

    start = time.perf_counter()
    for batch, given in zip(batches, inputs):
        labels = torch.tensor([example["label"] for example in batch])
        shares = given["attention_mask"][:, None] / given["attention_mask"].sum(1)[:, None, None]
        states = encoder(**given, output_hidden_states=True).hidden_states[1:]
        losses = [torch.nn.functional.cross_entropy(head((shares @ x)[:, 0]), labels) for head, x in zip(exits, states)]
        optimizer.zero_grad()
        torch.stack(losses).mean().backward()
        optimizer.step()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
