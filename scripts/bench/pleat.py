"""Prepares each model's files with Pleat's tools, and times the tools as whole processes."""

from __future__ import annotations

import json
import math
import os
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path

from cases import Case, Model
from datasets import Dataset

Command = list[str]
ROOT = Path(__file__).resolve().parents[2]
C_EXAMPLE = "build/public/graph-conv"
RATE = 1e-5  # the weights barely move, so a model that branches keeps its share of work
# A process's peak memory is never below that of the one that started it, so GNU time does that, and not Python.
REPORT_PEAK = ["time", "--format=%M"]
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --stdin none -n"


def command(words: str, *more: object) -> Command:
    return [*words.split(), *map(str, more)]


def run(words: str, *more: object) -> str:
    return subprocess.run(command(words, *more), capture_output=True, check=True, text=True).stdout


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


@contextmanager
def on_cores(cores: Sequence[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def tools_from(build: Path | None) -> Iterator[None]:
    """Commands find the tools of another build, if one is given."""
    before = os.environ["PATH"]
    os.environ["PATH"] = f"{build}:{before}" if build else before
    try:
        yield
    finally:
        os.environ["PATH"] = before


def time_pipeline(commands: Sequence[Command]) -> Cost:
    """What the commands cost, joined by pipes. The peak is the sum of theirs."""
    start = time.perf_counter()
    stages: list[subprocess.Popen[bytes]] = []
    for words in commands:
        source = stages[-1].stdout if stages else None
        sink = subprocess.DEVNULL if words is commands[-1] else subprocess.PIPE
        stages.append(subprocess.Popen([*REPORT_PEAK, *words], stdin=source, stdout=sink, stderr=subprocess.PIPE))
        if source:
            source.close()
    peak_kib, cpu_seconds = 0, 0.0
    for stage, words in zip(reversed(stages), reversed(commands)):
        assert stage.stderr
        with stage.stderr:
            messages = stage.stderr.read().decode()
        _, status, usage = os.wait4(stage.pid, 0)
        stage.returncode = os.waitstatus_to_exitcode(status)
        if stage.returncode:
            raise subprocess.CalledProcessError(stage.returncode, words, None, messages)
        peak_kib += int(messages.split()[-1])
        cpu_seconds += usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_seconds, peak_kib / 1024)


def best_cost(commands: Sequence[Command], cores: Sequence[int], passes: int, budget_seconds: float) -> Cost:
    """The quickest of some passes. None starts once the budget is spent."""
    costs: list[Cost] = []
    with on_cores(cores):
        while len(costs) < passes and sum(cost.seconds for cost in costs) < budget_seconds:
            costs.append(time_pipeline(commands))
    return min(costs, key=lambda cost: cost.seconds)


@dataclass(frozen=True)
class Files:
    data: Path
    units: list[float]  # in each line of `data`
    traces: Path
    checkpoint: Path
    metrics: dict[str, float] = field(default_factory=dict)

    def adjacency_lists(self) -> Path:
        """The graphs as the C example reads them, shuffled as `train` would have them."""
        lines = self.data.read_text().splitlines()
        random.Random(0).shuffle(lines)
        path = self.data.with_name("adjacency.txt")
        with path.open("w") as out:
            for graph in map(json.loads, lines):
                print(graph["label"], len(graph["nodes"]), file=out)
                for node in graph["nodes"]:
                    print(node["label"], len(node["neighbors"]), *node["neighbors"], file=out)
        return path

    def pipeline(self, case: Case, threads: int, device: str) -> list[Command]:
        trained = self.traces.with_name("trained.h5")
        if case.from_c:
            run("make -s -C", ROOT, C_EXAMPLE)
            settings = command(f"-e {case.epochs} -b {case.batch} -r {RATE} -j {threads} -d {device} -o", trained)
            return [command("cat", self.adjacency_lists()), [str(ROOT / C_EXAMPLE), *settings, str(self.checkpoint)]]
        if case.mode == "plan":
            tracing = command(f"parse-to-trace -j {threads} -m {case.model.source}", self.data)
            return [tracing, command(f"schedule -b {case.batch}")]
        engine = command(f"-j {1 if case.ranks else threads} --device {device} -c", self.checkpoint)
        if case.mode == "train":
            options = command(f"--epochs {case.epochs} -b {case.batch} --optimizer sgd --lr {RATE}", self.traces)
            launcher = command(MPIRUN, case.ranks) if case.ranks else []
            return [[*launcher, "train", *engine, *options, "-o", str(trained)]]
        return [command(f"schedule --shuffle -b {case.batch}", self.traces), ["run-forward", *engine]]

    def scheduling_share(self, case: Case, threads: int, device: str) -> float:
        """Of a training step, as `profile` measures it. Its own counting is no part of a step."""
        options = f"-b {case.batch} -j {threads} --device {device}"
        profile = json.loads(run(f"profile --json {options} -c", self.checkpoint, self.traces))
        return float(profile["seconds"]["scheduling"] / (profile["wall_seconds"] - profile["seconds"]["counting"]))

    def loss(self, checkpoint: Path) -> float:
        lines = run("run-forward --json -c", checkpoint, self.traces).splitlines()
        return math.fsum(json.loads(line)["loss"] for line in lines)

    def losses(self, rate: float) -> tuple[float, float]:
        """The summed loss before and after one SGD step on all the examples, without sampling."""
        gradients, stepped = self.traces.with_name("gradients.h5"), self.traces.with_name("stepped.h5")
        run("run-backward --eval -c", self.checkpoint, self.traces, "-o", gradients)
        run(f"checkpoint apply --optimizer sgd --lr {rate} -c", self.checkpoint, gradients, "-o", stepped)
        return self.loss(self.checkpoint), self.loss(stepped)


load = cache(Dataset.load)


class Workshop:
    """Makes the files that a case needs, each once, in a scratch folder."""

    def __init__(self, public: Path, scratch: Path, limit: int | None) -> None:
        self.public, self.scratch = public, scratch
        self.limit = limit  # on the examples in a data set
        self.numbers = count()
        self.prepared: dict[Model, Files] = {}

    def start(self, model: Model, limit: int | None, defines: str = "") -> Files:
        """The traces of the model's leading examples, and fresh weights."""
        lines, units = load(model.data, self.public)
        folder = self.scratch / f"{next(self.numbers):03}-{Path(model.source).stem}-{model.data.name}"
        folder.mkdir(parents=True)
        files = Files(folder / "data.txt", units[:limit], folder / "traces.h5", folder / "start.h5")
        files.data.write_text("".join(f"{line}\n" for line in lines[:limit]), encoding="utf-8")
        constants = dict(define.split("=") for define in f"{model.defines} {defines}".split())
        options = " ".join(f"-D {name}={value}" for name, value in constants.items())
        run(f"parse-to-trace -f {model.data.format} {options} -m", model.source, files.data, "-o", files.traces)
        run("checkpoint init --seed 1", files.traces, "-o", files.checkpoint)
        return files

    def teach(self, model: Model, lessons: Dataset) -> Files:
        taught = self.start(replace(model, data=lessons), self.limit)
        options = "--epochs 2 -b 32 --optimizer adam --lr 0.004"
        run(f"train {options} -c", taught.checkpoint, taught.traces, "-o", taught.checkpoint)
        return replace(self.start(model, self.limit), checkpoint=taught.checkpoint)

    def with_rates(self, model: Model, defines: str) -> Files:
        """Measures the boundary rates on a few examples, with the vocabulary and so the weights of all of them."""
        files = self.start(model, self.limit, defines)
        few = files.traces.with_name("few.h5")
        run("parse-to-trace --take 16 -f jsonl -c", files.checkpoint, files.data, "-o", few)
        metrics = json.loads(run("run-forward --summary -c", files.checkpoint, few))["metrics"]
        return replace(files, metrics={name: metrics[name] for name in ("rate1", "rate2")})

    def tune_boundaries(self, model: Model) -> Files:
        """Bisects each layer's bias in turn."""
        settled = ""
        for constant, metric in (("BOUNDARY_BIAS", "rate1"), ("MIDDLE_BIAS", "rate2")):
            low, high = -0.5, 0.5
            for _ in range(12):
                bias = (low + high) / 2
                files = self.with_rates(model, f"{settled} {constant}={bias}")
                if math.isclose(files.metrics[metric], model.boundary_rate, rel_tol=0.05):
                    break
                low, high = (bias, high) if files.metrics[metric] < model.boundary_rate else (low, bias)
            settled += f" {constant}={bias}"
        return files

    def prepare(self, model: Model) -> Files:
        if model not in self.prepared:
            if model.taught_on:
                self.prepared[model] = self.teach(model, model.taught_on)
            elif model.boundary_rate:
                self.prepared[model] = self.tune_boundaries(model)
            else:
                self.prepared[model] = self.start(model, self.limit)
        return self.prepared[model]
