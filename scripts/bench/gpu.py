"""The suite `gpu`: all that there is to check and measure on a card, in one run."""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import datasets
import report
from cases import GAT, GRAPH_CONV, MODES, SHIFT_REDUCE, TAGGER, TRANSFORMER, Case, Mode, Model, goal, hm_lstm, treelstm
from pleat import RATE, ROOT, Command, Files, Workshop, command, run, time_pipeline

PeerRates = Callable[[Case, Files], dict[str, float]]
STEADY_SECONDS = 2  # well above the noise in starting a GPU
CROSSOVER_EXAMPLES = 2048
ENCODER_EXAMPLES, ENCODER_BATCH = 2048, 32
MINILM = "--width 384 --layers 6 --heads 12 --longest 260"
CROSSOVER_BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class Work:
    """`least` and `goal` are rates on an H100, or if `relative` multiples of the best peer's."""

    case: Case
    least: float
    goal: float
    relative: bool = False


def trees(hidden: int, batch: int, mode: Mode, least: float, wanted: float) -> Work:
    return Work(treelstm(hidden, batch, mode, goal(1, "manual", "level")), least, wanted)


def against_peer(title: str, model: Model, *impls: str, batch: int = 64) -> Work:
    return Work(Case("gpu", title, model, "train", batch, (goal(1, *impls),)), 2, 10, relative=True)


WORKS = [
    trees(150, 25, "train", 41_000, 82_000),
    trees(256, 64, "train", 92_000, 184_000),
    trees(512, 256, "train", 86_000, 172_000),
    trees(256, 64, "infer", 202_000, 404_000),
    trees(256, 1, "infer", 8_100, 16_000),
    Work(Case("gpu", "lstm-tagger", TAGGER, "train", 32, (goal(1, "sorted"),)), 257_000, 1_000_000),
    against_peer("hm-lstm", hm_lstm(20), "masked"),
    against_peer("shift-reduce", SHIFT_REDUCE, "batched"),
    against_peer("graph-conv", GRAPH_CONV, "edges", "csr", "weighted"),
    against_peer("gat", GAT, "eager", "compiled"),
    against_peer("transformer-tagger", TRANSFORMER, "padded", "unpadded", "sorted", batch=32),
]


def passes_over(case: Case, files: Files, device: str, passes: int) -> Command:
    options = command(f"--device {device} -b {case.batch} -o /dev/null -c", files.checkpoint)
    if case.mode == "train":
        return ["train", *options, *command(f"--epochs {passes} --optimizer sgd --lr {RATE}", files.traces)]
    return ["run-forward", *options, *[str(files.traces)] * passes]


class Gpu:
    def __init__(self, options: argparse.Namespace, workshop: Workshop, peer_rates: PeerRates) -> None:
        self.options, self.workshop, self.peer_rates = options, workshop, peer_rates
        self.repeats = 1 if options.quick else 2

    def seconds(self, words: Command) -> float:
        return min(time_pipeline([words]).seconds for _ in range(self.repeats))

    def steady_rate(self, case: Case, files: Files, device: str) -> float:
        """From the difference between a long run and one pass, which leaves out starting and saving."""
        if device != "cpu":
            time_pipeline([passes_over(case, files, device, 2)])  # fills the cache of kernels
        short = self.seconds(passes_over(case, files, device, 1))
        passes, gap = 1, 0.0
        while gap < (STEADY_SECONDS / 10 if self.options.quick else STEADY_SECONDS):
            passes *= 3
            gap = self.seconds(passes_over(case, files, device, passes)) - short
        return (passes - 1) * sum(files.units) / gap

    def check_values(self) -> bool:
        print("```", flush=True)
        status = subprocess.run(ROOT / "tests/cuda/compare", check=False).returncode
        print("```")
        return not status

    def speed(self) -> None:
        print(report.heading(("Work", "Pleat", "Peers", "At least", "Goal")))
        for work in WORKS:
            case, files = work.case, self.workshop.prepare(work.case.model)
            rate = self.steady_rate(case, files, self.options.device)
            peers = self.peer_rates(case, files)
            unit = max(peers.values(), default=0) if work.relative else 1
            bounds = [bound * unit for bound in (work.least, work.goal)]
            verdicts = [f"{bound:,.0f} {report.verdict(rate >= bound)}" if bound else "" for bound in bounds]
            rates = ", ".join(f"`{impl}` {peer:,.0f}" for impl, peer in peers.items())
            print(report.row(case.name, f"{rate:,.0f} {case.model.data.unit}/s", rates, *verdicts), flush=True)

    def encoder_files(self) -> tuple[Path, Files]:
        """MiniLM's shape with random weights, so that nothing is downloaded. Its word pieces are letters."""
        home = self.workshop.scratch / "encoder"
        home.mkdir(parents=True)
        folder = home / "folder"
        subprocess.run([sys.executable, ROOT / "tests/pretrained/folder.py", folder, *MINILM.split()], check=True)
        trees = datasets.SST.load(self.workshop.public)[0][: 4 if self.options.tiny else ENCODER_EXAMPLES]
        texts = [{"text": " ".join(re.findall(r" ([^ ()]+)\)", tree)), "label": tree[1]} for tree in trees]
        files = Files(home / "data.jsonl", [1] * len(texts), home / "traces.h5", home / "start.h5")
        files.data.write_text("".join(json.dumps(text) + "\n" for text in texts))
        run("parse-to-trace -m bert-classifier -f jsonl --pretrained", folder, files.data, "-o", files.traces)
        run("checkpoint init --pretrained", folder, files.traces, "-o", files.checkpoint)
        return folder, files

    def encoder(self) -> None:
        folder, files = self.encoder_files()
        peer = {}
        if not self.options.pleat_only and importlib.util.find_spec("transformers"):
            how = [folder, files.data, self.options.device, ENCODER_BATCH, 0 if self.options.tiny else STEADY_SECONDS]
            isolated = [sys.executable, "-I"]  # or our datasets.py would hide the package of that name
            peer = json.loads(run("", *isolated, ROOT / "scripts/bench/gpu_encoder.py", *how))
        print(report.heading(("Work", "Pleat, shuffled", "transformers, sorted", "Ratio")))
        for mode in MODES:
            case = Case("gpu", "an encoder like MiniLM", Model("bert-classifier", datasets.SST), mode, ENCODER_BATCH)
            rate = self.steady_rate(case, files, self.options.device)
            against = (f"{peer[mode]:,.0f}", f"{rate / peer[mode]:.2f}") if peer else ("", "")
            print(report.row(case.name, f"{rate:,.0f} texts/s", *against), flush=True)

    def hand_batching(self) -> None:
        if self.options.pleat_only or not shutil.which("nvcc"):
            print("Left out: it is a peer, and needs nvcc on the PATH.")
            return
        program = self.workshop.scratch / "cublas_levels"
        run(
            "nvcc -O3 -std=c++17 -arch=native -lcublas -lnvrtc -o",
            program,
            ROOT / "scripts/bench/peers/cublas_levels.cu",
        )
        with self.workshop.prepare(WORKS[0].case.model).data.open() as lines:
            print("```", flush=True)
            subprocess.run(program, stdin=lines, check=True)
            print("```")

    def start_up(self) -> None:
        """One batch needs no persistent kernel; a whole epoch compiles that too."""
        case = WORKS[0].case
        print(report.heading(("Seconds for the whole process", "Cold cache", "Warm cache", "CPU")))
        for title, count in (("one batch", case.batch), ("one epoch", self.workshop.limit)):
            files = self.workshop.start(case.model, count)
            words = passes_over(case, files, self.options.device, 1)
            cached = ["env", f"XDG_CACHE_HOME={files.traces.parent.resolve()}", "CUDA_CACHE_DISABLE=1", *words]
            times = (
                time_pipeline([cached]).seconds,
                self.seconds(cached),
                self.seconds(passes_over(case, files, "cpu", 1)),
            )
            print(report.row(f"{case.name}, {title}", *(f"{seconds:.2f}" for seconds in times)), flush=True)

    def crossover(self) -> None:
        print(report.heading(("treelstm H=256: GPU over CPU, by batch", *map(str, CROSSOVER_BATCHES), "Wins from")))
        files = self.workshop.start(WORKS[1].case.model, self.workshop.limit or CROSSOVER_EXAMPLES)
        for work in WORKS[1], WORKS[3]:
            cases = [replace(work.case, batch=batch) for batch in CROSSOVER_BATCHES]
            ratios = [
                self.steady_rate(c, files, self.options.device) / self.steady_rate(c, files, "cpu") for c in cases
            ]
            first = next((batch for i, batch in enumerate(CROSSOVER_BATCHES) if min(ratios[i:]) > 1), "none")
            print(report.row(work.case.mode, *(f"{ratio:.2f}" for ratio in ratios), first), flush=True)

    def accuracy(self) -> None:
        """The recipe is that of scripts/accuracy."""
        files = self.workshop.prepare(WORKS[0].case.model)
        dev, trained = files.traces.with_name("dev.h5"), files.traces.with_name("accurate.h5")
        run("parse-to-trace -c", files.checkpoint, self.workshop.public / "sst/dev.txt.gz", "-o", dev)
        print(report.heading(("Precision", "Root accuracy on SST dev", "All nodes")))
        for precision in "float32", "tf32", "bf16":
            where = f"--device {self.options.device} --precision {precision}"
            recipe = "--epochs 2 -b 25 --optimizer adagrad --lr 0.05"
            run(f"train {where} {recipe} -c", files.checkpoint, files.traces, "-o", trained)
            metrics = json.loads(run(f"run-forward --summary {where} -c", trained, dev))["metrics"]
            print(report.row(precision, *(f"{metrics[f'{of}_accuracy']:.1%}" for of in ("root", "node"))), flush=True)

    def run_all(self) -> bool:
        """Returns whether the values are right. `--only` picks parts by their titles."""
        parts: dict[str, Callable[[], bool | None]] = {
            "values": self.check_values,
            "speed": self.speed,
            "encoder": self.encoder,
            "hand batching": self.hand_batching,
            "start-up": self.start_up,
            "crossover": self.crossover,
            "accuracy": self.accuracy,
        }
        ok = True
        for title in filter(self.options.only.search, parts):
            print(f"\n#### {title}\n", flush=True)
            ok &= parts[title]() is not False
        return ok
