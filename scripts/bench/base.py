"""The suite `base`: each bundled model's speed over that of another build of Pleat, on generated inputs."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path
from statistics import geometric_mean
from subprocess import CalledProcessError

import report
from cases import Target
from pleat import Cost, best_cost, tools_from
from samples import MODELS
from wide import HIDDEN, INFER, NEARLY, TRAIN, Place, model_places

NO_SLOWER = Target("", "at least", 1 / NEARLY)
ROUTES = {  # each with its number of cores, and of copies of the usual input
    "Trace": ("parse-to-trace -j 1 {input} -o {out}", 1, 4),
    "Init": ("checkpoint init {traces} -o {out}", 1, 2),
    "Infer": (f"{INFER} -j 1", 1, 4),
    "Infer, 2 threads": (f"{INFER} -j 2", 2, 4),
    "Train": (f"{TRAIN} -j 1", 1, 2),
    "Train, 2 threads": (f"{TRAIN} -j 2", 2, 2),
}


def least_costs(route: str, cores: int, places: dict[Path | None, Place], rounds: int) -> list[Cost]:
    """The builds take turns, so that a slow spell of the machine falls on both alike."""
    costs: dict[Path | None, list[Cost]] = {build: [] for build in places}
    for _ in range(rounds):
        for build, place in places.items():
            with tools_from(build):
                costs[build].append(best_cost([place.words(route)], sorted(os.sched_getaffinity(0))[:cores], 1, 1))
    return [min(found, key=lambda cost: cost.seconds) for found in costs.values()]


def compare(model: str, options: argparse.Namespace, scratch: Path) -> tuple[list[float], float]:
    """The speeds over the base's, and the worst peak memory over its. Each build makes its own files."""
    count = 4 if options.tiny else MODELS[model].examples
    places: dict[int, dict[Path | None, Place]] = {copies: {} for _, _, copies in ROUTES.values()}
    for copies, found in places.items():
        [own] = model_places(scratch, model, HIDDEN, [(count, copies)])
        found |= {options.base: Place(Path(tempfile.mkdtemp(dir=scratch)), own.input), None: own}
        for build, place in found.items():
            with tools_from(build):
                place.prepare()
    rounds = 1 if options.tiny else 3 if options.quick else 9
    pairs = [least_costs(route, cores, places[copies], rounds) for route, cores, copies in ROUTES.values()]
    return [old.seconds / new.seconds for old, new in pairs], max(new.peak_mib / old.peak_mib for old, new in pairs)


def tabulate(options: argparse.Namespace, scratch: Path) -> None:
    print(f"Speed over the base's, at H = {HIDDEN}. Bold is slower by more than two runs often differ.\n")
    print(report.heading(("Model", *ROUTES, "Peak memory over the base's")))
    rows = []
    for model in filter(options.only.search, MODELS):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            try:
                speeds, memory = compare(model, options, Path(folder))
            except CalledProcessError as error:
                if "bundled" not in error.stderr:  # the base may lack a model
                    raise
                continue
        rows.append(speeds)
        print(report.row(model, *(report.marked(NO_SLOWER, x) for x in speeds), f"{memory:.2f}"), flush=True)
    print(report.row("geometric mean", *(report.marked(NO_SLOWER, geometric_mean(x)) for x in zip(*rows)), ""))
