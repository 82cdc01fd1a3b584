"""Times Pleat beside its PyTorch peers. It prints a Markdown table of ratios, in which a missed target is bold, and on
standard error the rates and peak memory that they come from.

Pleat is timed as a whole process on a shuffled epoch: `train`, or `schedule | run-forward`. A peer starts from the same
weights and is timed warm, without imports or parsing, on as many of the same examples as fill a short pass. Both are
held to as many cores as threads, and the best pass counts. Some targets are against an earlier Pleat, the base.

Five suites are of other kinds. `base` compares every bundled model with the base, `wide` times every bundled model,
reader and tool on generated inputs of three sizes, `policies` counts each scheduling policy's steps, and `products`
times the matrix products alone. `gpu` runs only when it is named: it checks and times the CUDA device.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import base
import policies
import report
from cases import BASE, CASES, TREES, Case, Result, Timing
from gpu import Gpu
from pleat import ROOT, Files, Workshop, best_cost, on_cores, tools_from
from wide import Wide

if TYPE_CHECKING:
    from peers.drive import Driver

T = TypeVar("T")
PASSES, QUICK_PASSES = 5, 3
PEER_PASS_SECONDS = 0.35
PLEAT_BUDGET_SECONDS = 1.5  # no pass starts after this
TINY_EXAMPLES = 128
CHECK_RATE = 0.002
CHECK_EXAMPLES = 8
OTHER_SUITES = ("base", "wide", "policies", "products", "gpu")


def parse_options() -> argparse.Namespace:
    suites = [*dict.fromkeys(case.suite for case in CASES), *OTHER_SUITES]
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)} (default: all)")
    parser.add_argument("--data", default=os.environ.get("PLEAT_SHARED"), help="holds data/ (default: $PLEAT_SHARED)")
    parser.add_argument(
        "--base",
        default=os.environ.get("PLEAT_BENCH_BASE"),
        metavar="FOLDER",
        type=lambda text: Path(text).resolve(),
        help="holds the tools of the base (default: $PLEAT_BENCH_BASE)",
    )
    parser.add_argument("--only", metavar="REGEX", type=re.compile, default="", help="the cases whose names match")
    parser.add_argument("--threads", type=lambda text: [int(n) for n in text.split(",")], default="1,2", metavar="N,N")
    parser.add_argument("--device", default="cpu", help="for both sides: cpu or cuda[:N]")
    parser.add_argument("--pleat-only", action="store_true", help="leave out the peers")
    parser.add_argument("--quick", action="store_true", help="the main cases and the peers' best forms only")
    parser.add_argument("--tiny", action="store_true", help="one pass on little data, only to see that it all runs")
    parser.add_argument("--cpu-time", action="store_true", help="in `wide`, count CPU time, as for a busy machine")
    parser.add_argument("--check", action="store_true", help="compare the peers' losses with Pleat's; time nothing")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="make this folder for the files, and leave it")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is called {unknown.pop()}")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    if ("base" in options.suites or options.base) and not (options.base and (options.base / "train").exists()):
        parser.error("name the folder of another build's tools with --base or PLEAT_BENCH_BASE")
    options.quick |= options.tiny
    chosen = (case for case in CASES if case.suite in (options.suites or suites) and options.only.search(case.name))
    options.cases = [case for case in chosen if not (case.extra and options.quick)]
    if not options.suites and not options.check and not options.only.pattern:
        options.suites = [suite for suite in suites if suite != "gpu" and (options.base or suite != "base")]
    if not options.cases and not set(options.suites) & set(OTHER_SUITES):
        parser.error("no case matches")
    if (options.cases or "gpu" in options.suites) and not options.data:
        parser.error("name the public data with --data or PLEAT_SHARED")
    if options.cases and not all(0 < threads <= len(os.sched_getaffinity(0)) for threads in options.threads):
        parser.error("--threads must be from 1 to the number of cores")
    return options


def in_fork(module: str, function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a process of its own, forked from a server that has imported the peer's module once."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["peers.drive", f"peers.{module}"])
    with ProcessPoolExecutor(1, forks) as pool:
        return pool.submit(function, *arguments).result()


@lru_cache(maxsize=1)
def launcher(module: str) -> ProcessPoolExecutor:
    """A process to start that module's server from, whose forks so inherit a small peak memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_peer(case: Case, function: Callable[..., T], *arguments: Any) -> T:
    return launcher(case.model.peer).submit(in_fork, case.model.peer, function, *arguments).result()


def make_driver(module: str, impl: str, files: Files, threads: int, device: str) -> Driver:
    from peers.drive import Driver  # here, so that only a peer's process holds PyTorch

    return Driver(module, impl, files.checkpoint, files.data, threads, device)


def time_peer(form: tuple[str, str], files: Files, cores: list[int], device: str, *how: Any) -> Timing:
    with on_cores(cores):
        count, seconds, peak = make_driver(*form, files, len(cores), device).time(*how)
    return Timing(seconds, sum(files.units[:count]) / seconds, peak / 1024)


def peer_losses(form: tuple[str, str], files: Files, device: str) -> tuple[float, float]:
    return make_driver(*form, files, 1, device).losses(CHECK_RATE)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.passes = 1 if options.tiny else QUICK_PASSES if options.quick else PASSES
        public, limit = Path(options.data) / "data", TINY_EXAMPLES if options.tiny else None
        self.workshop, self.base_workshop = Workshop(public, scratch, limit), Workshop(public, scratch / BASE, limit)

    def time_pleat(self, case: Case, files: Files, cores: list[int]) -> Timing:
        pipeline = files.pipeline(case, len(cores), self.options.device)
        best = best_cost(pipeline, cores, 1 if self.options.tiny else PASSES, PLEAT_BUDGET_SECONDS)
        return Timing(best.seconds, case.epochs * sum(files.units) / best.seconds, best.peak_mib)

    def time_peer(self, case: Case, impl: str, files: Files, cores: list[int]) -> Timing:
        if impl == BASE:
            with tools_from(self.options.base):
                return self.time_pleat(case, self.base_workshop.prepare(case.model), cores)
        how = case.batch, case.mode == "train", 0 if self.options.tiny else PEER_PASS_SECONDS, self.passes
        return in_peer(case, time_peer, (case.model.peer, impl), files, cores, self.options.device, *how)

    def impls(self, case: Case) -> list[str]:
        impls = [impl for goal in case.goals for impl in goal.impls] if self.options.quick else case.impls
        return [impl for impl in impls if (self.options.base if impl == BASE else not self.options.pleat_only)]

    def measure(self, case: Case, threads: int) -> Result:
        threads = case.threads or threads
        files, cores = self.workshop.prepare(case.model), sorted(os.sched_getaffinity(0))[:threads]
        share = files.scheduling_share(case, threads, self.options.device) if case.profiled else 0
        own = self.time_pleat(case, files, cores)
        peers = {impl: self.time_peer(case, impl, files, cores) for impl in self.impls(case)}
        return Result(own, peers, files.metrics, share)

    def columns(self, case: Case) -> list[int]:
        """The numbers of threads under which it is reported."""
        if case.ranks and (self.options.device != "cpu" or not shutil.which("mpirun")):
            return []
        return [threads for threads in self.options.threads if threads == 2 or not case.threads]

    def time_all(self) -> bool:
        """Returns whether every case ran."""
        results: dict[int, dict[Case, Result]] = {threads: {} for threads in self.options.threads}
        all_ran = True
        print(report.heading(report.CASE_COLUMNS), file=sys.stderr)
        for case in self.options.cases:
            try:
                for threads in self.columns(case):
                    results[threads][case] = self.measure(case, threads)
                    print(report.case_row(case, threads, results[threads][case]), file=sys.stderr)
            except subprocess.CalledProcessError as error:
                print(f"bench: {case.name}: {error}\n{error.stderr}", file=sys.stderr)
                all_ran = False
        print(file=sys.stderr)
        print(*report.claim_table(results), sep="\n")
        return all_ran

    def check_all(self) -> bool:
        """Each peer must give Pleat's loss, and the same change in it after a step, which tests its gradients."""
        forms = {
            (c.model.peer, impl): c for c in reversed(self.options.cases) for impl in self.impls(c) if impl != BASE
        }
        print(report.heading(("Peer", "Loss", "Pleat's", "Change after a step", "Pleat's", "Agree")))
        all_agree = True
        for (peer, impl), case in reversed(forms.items()):
            if case.model.checked_with is None:
                continue
            count = 1 if impl == "single" else CHECK_EXAMPLES
            files = self.workshop.start(case.model, count, case.model.checked_with)
            loss, after = in_peer(case, peer_losses, (peer, impl), files, self.options.device)
            wanted, wanted_after = files.losses(CHECK_RATE)
            change, wanted_change = after - loss, wanted_after - wanted
            agree = math.isclose(loss, wanted, rel_tol=1e-5) and math.isclose(change, wanted_change, rel_tol=2e-3)
            figures = (f"{x:.6g}" for x in (loss, wanted, change, wanted_change))
            print(report.row(f"{peer} `{impl}`", *figures, "yes" if agree else "**no**"), flush=True)
            all_agree &= agree
        return all_agree


def time_widely(options: argparse.Namespace, scratch: Path) -> None:
    scratch.mkdir()
    wide = Wide(options)
    wide.time_generated(scratch)
    if options.data and options.only.search("sst"):
        wide.time_sst(Bench(options, scratch).workshop.prepare(TREES["infer"][0].model))
    wide.print_targets()


def try_gpu(options: argparse.Namespace, scratch: Path) -> bool:
    scratch.mkdir()
    options.device = "cuda" if options.device == "cpu" else options.device
    bench = Bench(options, scratch)

    def peer_rates(case: Case, files: Files) -> dict[str, float]:
        cores = sorted(os.sched_getaffinity(0))[:1]
        return {impl: bench.time_peer(case, impl, files, cores).rate for impl in bench.impls(case)}

    return Gpu(options, bench.workshop, peer_rates).run_all()


def time_products() -> None:
    program = "build/scripts/bench/products"
    subprocess.run(["make", "-s", program], cwd=ROOT, stdout=sys.stderr, check=True)
    subprocess.run(ROOT / program, check=True)


def run_suites(options: argparse.Namespace, scratch: Path) -> bool:
    ok = True
    if options.cases:
        bench = Bench(options, scratch)
        ok = bench.check_all() if options.check else bench.time_all()
    for suite in (suite for suite in OTHER_SUITES if suite in options.suites):
        if len(options.suites) > 1:
            print(f"\n### {suite}\n", flush=True)
        if suite == "wide":
            time_widely(options, scratch / suite)
        elif suite == "base":
            base.tabulate(options, scratch)
        elif suite == "policies":
            ok &= policies.tabulate(scratch, options.only)
        elif suite == "gpu":
            ok &= try_gpu(options, scratch / suite)
        else:
            time_products()
    return ok


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="pleat-bench-") as temporary:
        if options.keep:
            options.keep.mkdir(parents=True)
        try:
            return 0 if run_suites(options, options.keep or Path(temporary)) else 1
        except subprocess.CalledProcessError as error:
            print(f"bench: {error}\n{error.stderr or ''}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
