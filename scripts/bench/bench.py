"""Times Pleat beside its PyTorch peers, and prints the rates, ratios and targets as Markdown.

Pleat is timed as a whole process on a shuffled epoch: `train`, or `schedule | run-forward`. A peer starts from the same
weights and is timed warm, without imports or parsing, on as many of the same examples as fill a short pass. Both are
held to as many cores as threads, and the best pass counts. PyTorch's own BLAS leaves half of some CPUs unused, so the
best form of each peer runs again on the system's OpenBLAS, and the better rate is the one to beat.

Four suites are of other kinds. `wide` times every bundled model, reader and tool on generated inputs of three sizes,
`policies` counts each scheduling policy's steps, and `products` times the matrix products alone. `gpu` runs only
when it is named: it checks and times the CUDA device.
"""

from __future__ import annotations

import argparse
import ctypes.util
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
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import policies
import report
from cases import CASES, MANUAL_INFERENCE, ON_OPENBLAS, RANKS, Case, Result, Timing
from gpu import Gpu
from pleat import ROOT, Files, Workshop, best_cost, on_cores
from wide import Wide

if TYPE_CHECKING:
    from peers.drive import Driver

T = TypeVar("T")
PASSES = 3
PEER_PASS_SECONDS = 0.35
PLEAT_BUDGET_SECONDS = 1.5  # no pass starts after this
QUICK_EXAMPLES = 512
CHECK_RATE = 0.002
CHECK_EXAMPLES = 8
OTHER_SUITES = ("wide", "policies", "products", "gpu")


def parse_options() -> argparse.Namespace:
    suites = [*dict.fromkeys(case.suite for case in CASES), *OTHER_SUITES]
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)} (default: all)")
    parser.add_argument("--data", default=os.environ.get("PLEAT_SHARED"), help="holds data/ (default: $PLEAT_SHARED)")
    parser.add_argument("--only", metavar="REGEX", type=re.compile, default="", help="the cases whose names match")
    parser.add_argument("--threads", type=lambda text: [int(n) for n in text.split(",")], default="1,2", metavar="N,N")
    parser.add_argument("--device", default="cpu", help="for both sides: cpu or cuda[:N]")
    parser.add_argument("--pleat-only", action="store_true", help="leave out the peers")
    parser.add_argument("--stock-peers", action="store_true", help="run the peers on PyTorch's own BLAS only")
    parser.add_argument("--quick", action="store_true", help="one short pass on little data: rough figures")
    parser.add_argument("--cpu-time", action="store_true", help="in `wide`, count CPU time, as for a busy machine")
    parser.add_argument("--check", action="store_true", help="compare the peers' losses with Pleat's; time nothing")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="make this folder for the files, and leave it")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite is called {unknown.pop()}")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    options.cases = [c for c in CASES if c.suite in (options.suites or suites) and options.only.search(c.name)]
    if not options.suites and not options.check and not options.only.pattern:
        options.suites = [suite for suite in suites if suite != "gpu"]
    if not options.cases and not set(options.suites) & set(OTHER_SUITES):
        parser.error("no case matches")
    if (options.cases or "gpu" in options.suites) and not options.data:
        parser.error("name the public data with --data or PLEAT_SHARED")
    if options.cases and not all(0 < threads <= len(os.sched_getaffinity(0)) for threads in options.threads):
        parser.error("--threads must be from 1 to the number of cores")
    return options


def pinned(cores: list[int], function: Callable[..., T], *arguments: Any) -> T:
    with on_cores(cores):
        return function(*arguments)


def preload(library: str) -> None:
    if library:
        os.environ["LD_PRELOAD"] = library


def small_process(library: str = "") -> ProcessPoolExecutor:
    """A process to start others from, which inherit its small peak memory and preload `library`."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), preload, (library,))


def in_fork(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a process of its own, forked from a server that has imported PyTorch once."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["peers.drive"])
    with ProcessPoolExecutor(1, forks) as pool:
        return pool.submit(function, *arguments).result()


def make_driver(case: Case, impl: str, files: Files, threads: int, device: str) -> Driver:
    from peers.drive import Driver  # here, so that only a peer's process holds PyTorch

    return Driver(case.model.peer, impl, files.checkpoint, files.data, threads, device)


def time_peer(case: Case, impl: str, files: Files, threads: int, device: str, passes: int) -> Timing:
    driver = make_driver(case, impl, files, threads, device)
    count, seconds, peak = driver.time(case.batch, case.mode == "train", PEER_PASS_SECONDS, passes)
    return Timing(seconds, sum(files.units[:count]) / seconds, peak / 1024)


def peer_losses(case: Case, impl: str, files: Files, device: str) -> tuple[float, float]:
    return make_driver(case, impl, files, 1, device).losses(CHECK_RATE)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.passes = 1 if options.quick else PASSES
        self.workshop = Workshop(Path(options.data) / "data", scratch, QUICK_EXAMPLES if options.quick else None)
        self.launcher = small_process()
        openblas = None if options.stock_peers or options.device != "cpu" else ctypes.util.find_library("openblas")
        self.openblas_launcher = small_process(openblas) if openblas else None

    def time_pleat(self, case: Case, files: Files, cores: list[int]) -> Timing:
        pipeline = files.pipeline(case, len(cores), self.options.device)
        best = best_cost(pipeline, cores, self.passes, PLEAT_BUDGET_SECONDS)
        return Timing(best.seconds, case.epochs * sum(files.units) / best.seconds, best.peak_mib)

    def measure(self, case: Case, threads: int) -> Result:
        files, cores = self.workshop.prepare(case.model), sorted(os.sched_getaffinity(0))[:threads]
        share = files.scheduling_share(case, threads, self.options.device) if case.profiled else 0
        result = Result(self.time_pleat(case, files, cores), metrics=files.metrics, scheduling_share=share)

        def peer(launcher: ProcessPoolExecutor, impl: str) -> Timing:
            arguments: list[Any] = [case, impl, files, threads, self.options.device, self.passes]
            return launcher.submit(in_fork, pinned, cores, time_peer, *arguments).result()

        for goal in () if self.options.pleat_only else case.goals:
            result.peers.update({impl: peer(self.launcher, impl) for impl in goal.impls})
            if self.openblas_launcher:
                best = max(goal.impls, key=lambda impl: result.peers[impl].rate)
                result.peers[best + ON_OPENBLAS] = peer(self.openblas_launcher, best)
        return result

    def cases_for(self, threads: int) -> list[Case]:
        """Ranks are compared where each can have a core."""
        with_ranks = threads == RANKS[-1].ranks and self.options.device == "cpu" and shutil.which("mpirun")
        return [case for case in self.options.cases if with_ranks or not case.ranks]

    def time_all(self) -> bool:
        """Returns whether every case ran."""
        results: dict[int, dict[Case, Result]] = {threads: {} for threads in self.options.threads}
        print(report.heading(report.CASE_COLUMNS))
        for threads, found in results.items():
            for case in self.cases_for(threads):
                try:
                    found[case] = self.measure(case, threads)
                    print(*report.case_rows(case, threads, found[case]), sep="\n", flush=True)
                except subprocess.CalledProcessError as error:
                    print(report.row(case.name, threads, "**failed**"), flush=True)
                    print(f"bench: {error}\n{error.stderr}", file=sys.stderr)
        if rows := [row for threads, found in results.items() for row in report.claim_rows(threads, found)]:
            print("", report.heading(report.CLAIM_COLUMNS), *rows, sep="\n")
        return all(len(found) == len(self.cases_for(threads)) for threads, found in results.items())

    def check_all(self) -> bool:
        """Each peer must give Pleat's loss, and the same change in it after a step, which tests its gradients."""
        forms = {(c.model.peer, impl): c for c in reversed(self.options.cases) for impl in c.impls}
        print(report.heading(("Peer", "Loss", "Pleat's", "Change after a step", "Pleat's", "Agree")))
        all_agree = True
        for (peer, impl), case in reversed(forms.items()):
            if case.model.checked_with is None:
                continue
            count = 1 if impl == "single" else CHECK_EXAMPLES
            files = self.workshop.start(case.model, count, case.model.checked_with)
            loss, after = in_fork(peer_losses, case, impl, files, self.options.device)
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
        bench = Bench(options, scratch)
        peer_rates = {name: peer.rate for name, peer in bench.measure(MANUAL_INFERENCE, 1).peers.items()}
        wide.time_sst(bench.workshop.prepare(MANUAL_INFERENCE.model), peer_rates)
    wide.print_targets()


def try_gpu(options: argparse.Namespace, scratch: Path) -> bool:
    scratch.mkdir()
    options.device = "cuda" if options.device == "cpu" else options.device
    bench = Bench(options, scratch)

    def peer_rates(case: Case, files: Files) -> dict[str, float]:
        impls = [] if options.pleat_only else case.impls
        return {impl: in_fork(time_peer, case, impl, files, 1, options.device, bench.passes).rate for impl in impls}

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
