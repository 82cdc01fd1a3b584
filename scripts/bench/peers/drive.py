"""Times a peer, or takes its losses, on a Pleat checkpoint and a file with one example a line."""

from __future__ import annotations

import ctypes
import importlib
import resource
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import threadpoolctl
import torch

from .common import Checkpoint, Peer

RATE = 1e-6  # the weights barely move, so every pass does the same work
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def configure(threads: int) -> None:
    """Sets the thread count, true float32, and an allocator that keeps freed memory."""
    torch.manual_seed(1)
    threadpoolctl.threadpool_limits(threads)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    if hasattr(libc := ctypes.CDLL(None), "mallopt"):  # else large temporaries page-fault on every step
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(M_MMAP_MAX, 0)


class Driver:
    def __init__(self, module: str, impl: str, checkpoint: Path, data: Path, threads: int, device: str) -> None:
        configure(threads)
        impls = importlib.import_module(f"{__package__}.{module}").IMPLS
        self.peer: Peer[Any, Any] = impls[impl](Checkpoint(str(checkpoint), torch.device(device)))
        self.lines = data.read_text(encoding="utf-8").removesuffix("\n").split("\n")

    def examples(self, count: int) -> list[Any]:
        return [self.peer.parse(line) for line in self.lines[:count]]

    def run(self, examples: Sequence[Any], batch: int, training: bool) -> float:
        """The seconds for one pass, with each batch's plan built on the way."""
        start = time.perf_counter()
        for part in self.peer.batches(examples, batch):
            plan = self.peer.plan(part)
            _ = self.peer.train(plan, RATE) if training else self.peer.infer(plan)
        if self.peer.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def time(self, batch: int, training: bool, seconds: float, passes: int) -> tuple[int, float, int]:
        """Passes over as many leading examples as fill `seconds`. Returns their count, the best time and peak KiB."""
        batch = 1 if self.peer.one_at_a_time else batch
        trial = self.examples(max(batch, 8))
        took = self.run(trial, batch, training)
        if took < seconds or self.peer.compiles:  # it was mostly warming up
            took = self.run(trial, batch, training)
        wanted = max(self.peer.least_count, batch * int(seconds / took * len(trial) / batch), batch)
        examples = self.examples(wanted)
        passes = min(passes, 2) if took > 2 * seconds else passes  # one batch is a long pass already
        best = min(self.run(examples, batch, training) for _ in range(passes))
        return len(examples), best, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def losses(self, rate: float) -> tuple[float, float]:
        """The summed loss of all the examples before and after one SGD step on their mean, without sampling."""
        self.peer.sampling = False
        examples = self.examples(len(self.lines))
        before = self.peer.train(self.peer.plan(examples), rate / len(examples))
        return float(before), float(self.peer.train(self.peer.plan(examples), 0.0))
