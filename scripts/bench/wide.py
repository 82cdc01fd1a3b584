"""The suite `wide`: every bundled model, reader and tool on three sizes of input, and the targets that follow."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from subprocess import CalledProcessError

import report
from cases import Target
from pleat import RATE, Command, Cost, Files, best_cost, command, run
from samples import GRAPH_READERS, MODELS, READERS, VARIANTS, Sample

SAMPLES = MODELS | VARIANTS
HIDDEN, SMALLEST_HIDDEN = 88, 16
TINY, READER_EXAMPLES, TOOL_EXAMPLES = 2, 5000, 5000
PASSES, BUDGET_SECONDS = 3, 0.15  # no pass starts after this
ROUNDS = 7  # of a comparison
NEARLY = 1.05  # two runs of one command often differ by this much
MISSES_SHOWN = 4
SIZES = "ms for tiny, usual, ten times (peak MiB for the last two)"

PIPELINE = Target("speed of `schedule` piped to `run-forward -j 1`, over one process", "at least", 0.85)
SHARED_PIPELINE = Target("the pipeline's speed with `-j 2` on two shared cores, over one process", "at least", 0.85)
START = Target("ms for a tool on a tiny input", "at most", 20)
ANSWER = Target("ms to answer one sentence with the SST model", "at most", 100)
TIME_GROWTH = Target("time for ten times the data", "at most", 11)
MEMORY_GROWTH = Target("a streaming tool's memory for ten times the data", "at most", 1.1)
BATCHING = Target("speed at batch 64 over batch 1", "at least", 1)
THREADS = Target("speed on two threads over one", "at least", 1)
PRECISIONS = {name: Target(f"speed with `--precision {name}` over float32", "at least", 1) for name in ("bf16", "int8")}

TRAIN = f"train -q --optimizer sgd --lr {RATE} -c {{start}} {{traces}} -o {{out}}"
INFER = "run-forward -c {start} {traces}"
PIPED = "schedule {traces} | run-forward -c {start}"
KEEPING = "parse-to-trace --keep source {input} | run-forward -c {start}"
MODEL_ROUTES = {  # `;` separates commands that run in turn
    "files": "parse-to-trace {input} -o {traces}; schedule {traces} -o {plans};run-forward -c {start} {plans} -o {out}",
    "pipes": "parse-to-trace {input} | schedule | run-forward -c {start}",
    "train": TRAIN,
}
STREAMING_TOOLS = {
    "parse-to-trace": "parse-to-trace {input} -o {traces}",
    "parse-to-trace --dump": "parse-to-trace --dump {input}",
    "parse-to-trace --stats": "parse-to-trace --stats {input}",
    "parse-to-trace --fold": "parse-to-trace --except-fold 0/10 {traces}",
    "schedule": "schedule {traces} -o {plans}",
    "checkpoint init": "checkpoint init {traces} -o {start}",
    "run-forward": "run-forward -c {start} {plans} -o {results}",
    "run-forward --json": "run-forward --json -c {start} {plans}",
    "run-forward -f text": "run-forward -f text --outputs class -c {start} {plans}",
    "run-forward -f trees": f"{KEEPING} -f trees --outputs class",
    "run-forward --wait": "parse-to-trace --skip-bad {input} | run-forward --wait 5 --skip-bad --json -c {start}",
    "run-forward --tape": "run-forward --tape -c {start} {plans} -o {tape}",
    "run-backward": "run-backward -c {start} {tape} -o {gradients}",
    "checkpoint apply": "checkpoint apply -c {start} {gradients} -o {out}",
    "checkpoint remodel": "checkpoint remodel -c {start} -D DROPOUT=0.1 -o {out}",
    "profile": "profile {plans}",
    "inspect": "inspect {plans}",
    "inspect -c": "inspect --example 1 -c {start} {traces}",
    "reader hdf5": "parse-to-trace --dump --filter false -f hdf5 {results}",
}
HOLDING_TOOLS = {  # which keep up to 64 MB to shuffle, or a whole log
    "schedule --shuffle": "schedule --shuffle {traces}",
    "train": TRAIN,
    "train --log-every": f"{TRAIN} --skip-bad --log-every 1 --log {{log}}",
    "inspect --html": "inspect --html {log}",
}
TAGGING_TOOLS = {"run-forward -f conllu": f"{KEEPING} -f conllu --outputs upos=tag"}


@dataclass(frozen=True)
class Place:
    """An input, and the folder for the files that are made from it."""

    folder: Path
    input: list[str]  # parse-to-trace's arguments

    def words(self, line: str) -> Command:
        def expand(word: str) -> list[str]:
            if word == "{input}":
                return self.input
            return [str(self.folder / f"{word[1:-1]}.h5") if word.startswith("{") else word]

        return [part for word in line.split() for part in expand(word)]

    def prepare(self) -> None:
        for line in ("parse-to-trace {input} -o {traces}", "checkpoint init --seed 1 {traces} -o {start}"):
            run("", *self.words(line))


class Wide:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.cores = sorted(os.sched_getaffinity(0))[:2]
        self.figures: dict[Target, dict[str, float]] = defaultdict(dict)

    def usual(self, examples: int) -> int:
        return TINY if self.options.tiny else examples

    def three_sizes(self, examples: int) -> list[tuple[int, int]]:
        """Examples, and copies of them."""
        return [(TINY, 1), (self.usual(examples), 1), (self.usual(examples), 10)]

    def time(self, pipeline: Sequence[Command], passes: int = PASSES) -> Cost:
        cost = best_cost(pipeline, self.cores, 1 if self.options.quick else passes, BUDGET_SECONDS)
        return replace(cost, seconds=cost.cpu_seconds) if self.options.cpu_time else cost

    def cost(self, place: Place, route: str, passes: int = PASSES) -> Cost:
        costs = [self.time([place.words(stage) for stage in part.split("|")], passes) for part in route.split(";")]
        return Cost(sum(c.seconds for c in costs), sum(c.cpu_seconds for c in costs), max(c.peak_mib for c in costs))

    def scale(self, subject: str, places: Sequence[Place], route: str, streams: bool = False) -> str:
        """Times the route on the three sizes, and returns the table's cell."""
        tiny, usual, large = (self.cost(place, route) for place in places)
        self.figures[TIME_GROWTH][subject] = large.seconds / usual.seconds
        if streams:
            self.figures[MEMORY_GROWTH][subject] = large.peak_mib / usual.peak_mib
        if subject in STREAMING_TOOLS | HOLDING_TOOLS | TAGGING_TOOLS:
            self.figures[START][subject] = 1e3 * tiny.seconds
        times = ", ".join(f"{1e3 * cost.seconds:,.0f}" for cost in (tiny, usual, large))
        return f"{times} ({usual.peak_mib:.0f}, {large.peak_mib:.0f})"

    def compare_settings(
        self, subject: str, place: Place, route: str, precisions: Sequence[str] = (), piped: bool = False
    ) -> None:
        one, two = (f"{route} -b 64 -j {threads}" for threads in (1, 2))
        pairs = {BATCHING: (f"{route} -b 1 -j 1", one)}
        if len(self.cores) > 1:
            pairs[THREADS] = (one, two)
        pairs |= {PRECISIONS[name]: (one, f"{one} --precision {name}") for name in precisions}
        if piped:
            pairs[PIPELINE] = (one, f"{PIPED} -j 1")
            pairs[SHARED_PIPELINE] = (two, f"{PIPED} -j 2")
        # The routes take turns, so that a slow spell of the machine falls on all alike.
        costs: dict[str, list[Cost]] = {line: [] for pair in pairs.values() for line in pair}
        for _ in range(1 if self.options.quick else ROUNDS):
            for line, found in costs.items():
                found.append(self.cost(place, line, passes=1))
        for target, (base, other) in pairs.items():
            self.figures[target][subject] = median(a.seconds / b.seconds for a, b in zip(costs[base], costs[other]))

    def time_model(self, model: str, sample: Sample, scratch: Path) -> str:
        tiny, usual, large = places = model_places(scratch, model, HIDDEN, self.three_sizes(sample.examples))
        [narrow] = model_places(scratch, model, SMALLEST_HIDDEN, [(self.usual(sample.examples), 4)])
        for place in (*places, narrow):
            place.prepare()
        cells = [self.scale(f"{model} {name}", places, route) for name, route in MODEL_ROUTES.items()]
        lower = [name for name in PRECISIONS if has_precision(tiny, name)]
        self.compare_settings(f"{model} infer", large, INFER, lower, piped=True)
        self.compare_settings(f"{model} train", usual, TRAIN, [name for name in lower if name != "int8"])
        self.compare_settings(f"{model} H={SMALLEST_HIDDEN} infer", narrow, INFER)
        self.compare_settings(f"{model} H={SMALLEST_HIDDEN} train", narrow, TRAIN)
        return report.row(model, sample.examples, *cells)

    def time_models(self, scratch: Path) -> None:
        print(f"Models at H = {HIDDEN}: {SIZES}\n")
        print(report.heading(("Model", "Usual examples", *(name.capitalize() for name in MODEL_ROUTES))))
        for model in filter(self.options.only.search, SAMPLES):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                print(self.time_model(model, SAMPLES[model], Path(folder)), flush=True)

    def time_readers(self, scratch: Path) -> None:
        for name, source in (READERS | GRAPH_READERS).items():
            if self.options.only.search(subject := f"reader {name}"):
                count = READER_EXAMPLES // (5 if name in GRAPH_READERS else 1)
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    places = make_places(Path(folder), self.three_sizes(count), source.write)
                    cell = self.scale(subject, places, "parse-to-trace --dump --filter false {input}", streams=True)
                print(report.row(subject, count, cell), flush=True)

    def time_tools(self, scratch: Path) -> None:
        """Each tool reads what an earlier one wrote, so they run all or none."""
        for model, tools in ("treelstm", STREAMING_TOOLS | HOLDING_TOOLS), ("lstm-tagger", TAGGING_TOOLS):
            if any(map(self.options.only.search, tools)):
                places = model_places(scratch, model, SMALLEST_HIDDEN, self.three_sizes(TOOL_EXAMPLES))
                for place in places:
                    place.prepare()
                for name, route in tools.items():
                    cell = self.scale(name, places, route, streams=name not in HOLDING_TOOLS)
                    print(report.row(name, TOOL_EXAMPLES, cell), flush=True)

    def time_sst(self, files: Files) -> None:
        sentence = files.data.with_name("sentence.txt")
        sentence.write_text(files.data.read_text(encoding="utf-8").partition("\n")[0], encoding="utf-8")
        stages = [command("parse-to-trace -c", files.checkpoint, sentence), command("schedule")]
        cost = self.time([*stages, command("run-forward --json -c", files.checkpoint)])
        self.figures[ANSWER]["treelstm"] = 1e3 * cost.seconds

    def print_targets(self) -> None:
        def worst_first(target: Target) -> list[tuple[str, float]]:
            return sorted(self.figures[target].items(), key=lambda item: -target.gap(item[1]))

        print("", report.heading(("Figure", "Target", "Met", "Or within 5%", "Worst")), sep="\n")
        for target in sorted(self.figures, key=lambda target: -target.gap(worst_first(target)[0][1])):
            found = worst_first(target)
            misses = sum(target.gap(figure) > 1 for _, figure in found)
            shown = found[: min(max(misses, 1), MISSES_SHOWN)]
            worst = "; ".join(f"{subject}: {figure:.3g}" for subject, figure in shown)
            nearly = sum(target.gap(figure) <= NEARLY for _, figure in found)
            met = f"{len(found) - misses}/{len(found)}"
            print(report.row(target.text, report.bound(target, found[0][1]), met, nearly, worst))
        if self.options.cpu_time:
            print("\nThese are CPU times, which show no gain from a second thread or a pipeline's second core.")
        if unmeasured := [
            target.text for target in (ANSWER, THREADS, *PRECISIONS.values()) if target not in self.figures
        ]:
            print(f"\nNot measured here: {'; '.join(unmeasured)}.")

    def time_generated(self, scratch: Path) -> None:
        self.time_models(scratch)
        print(f"\nReaders, and tools on treelstm or lstm-tagger at H = {SMALLEST_HIDDEN}\n")
        print(report.heading(("Reader or tool", "Usual examples", SIZES)))
        self.time_readers(scratch)
        self.time_tools(scratch)


def make_places(scratch: Path, sizes: list[tuple[int, int]], write: Callable[..., list[str]]) -> list[Place]:
    folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in sizes]
    return [Place(folder, write(folder, *size)) for folder, size in zip(folders, sizes)]


def model_places(scratch: Path, model: str, hidden: int, sizes: list[tuple[int, int]]) -> list[Place]:
    sample = SAMPLES[model]
    chosen = ["-m", sample.model or model]
    return make_places(scratch, sizes, lambda folder, *size: [*chosen, *sample.write(folder, hidden, *size)])


def has_precision(place: Place, name: str) -> bool:
    try:
        run("", *place.words(f"{INFER} --summary --precision {name}"))
    except CalledProcessError as refusal:
        if name not in refusal.stderr:
            raise
        return False
    return True
