#!/usr/bin/env python3
"""Measures `parse-to-trace --skip-bad | run-forward --wait --skip-bad --json` as a server.

Requests are random trees for the TreeLSTM, and one in a hundred is bad. They arrive at random times, whether or not
earlier ones have been answered. It prints the latency at a light and a heavy load, and then the memory that a small
model's server holds after a tenth of a long run and at its end.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("PLEAT_BIN", ROOT / "bin"))
WORDS, DISTINCT_REQUESTS = 10_000, 2_000


def tree(leaves: int, rng: random.Random) -> str:
    if leaves == 1:
        return f"(2 w{int(WORDS ** rng.random())})"
    left = rng.randrange(1, leaves)
    return f"(2 {tree(left, rng)} {tree(leaves - left, rng)})"


def make_model(folder: Path, hidden: int, leaves: int) -> tuple[Path, list[bytes]]:
    """The checkpoint, and some requests."""
    rng = random.Random(1)
    trees = [tree(rng.randint(1, 2 * leaves), rng) for _ in range(DISTINCT_REQUESTS)]
    traces, model = folder / "traces.h5", folder / f"model-{hidden}.h5"
    sizes = ["-D", f"H={hidden}", "-D", f"E={hidden}"]
    parse = [str(TOOLS / "parse-to-trace"), "-m", "treelstm", *sizes, "-o", str(traces)]
    subprocess.run(parse, input="\n".join(trees).encode(), check=True)
    subprocess.run([TOOLS / "checkpoint", "init", traces, "-o", model], check=True)
    return model, [(text + (")\n" if i % 100 == 99 else "\n")).encode() for i, text in enumerate(trees)]


def resident_mib(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def serve(
    model: Path, requests: list[bytes], due: Iterable[float], count: int, wait: float
) -> tuple[list[float], list[float]]:
    """Sends each request when it is due, in seconds from the first answer, which is to one more that warms the server.

    Returns when each answer came, and both tools' memory after every tenth of them.
    """
    pipe = subprocess.PIPE
    parse = [str(TOOLS / "parse-to-trace"), "-c", str(model), "--skip-bad"]
    run = [str(TOOLS / "run-forward"), "-c", str(model), "-b", "64", "--wait", str(wait), "--skip-bad", "--json"]
    with (
        subprocess.Popen(parse, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as parser,
        subprocess.Popen(run, stdin=parser.stdout, stdout=pipe) as runner,
    ):
        questions, answers = parser.stdin, runner.stdout
        assert questions
        assert answers
        questions.write(requests[0])
        questions.flush()
        answers.readline()
        start = time.perf_counter()

        def send() -> None:
            for seconds, request in zip(due, itertools.cycle(requests)):
                if (early := start + seconds - time.perf_counter()) > 0:
                    questions.flush()
                    time.sleep(early)
                questions.write(request)
            questions.flush()

        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        times, memory = [], []
        for number in range(1, count + 1):
            if not answers.readline().startswith(b'{"id":%d,' % number):
                parser.kill()
                raise SystemExit(f"serving: the answer to request {number} is missing or out of order")
            times.append(time.perf_counter() - start)
            if number % (count // 10) == 0:
                memory.append(resident_mib(parser) + resident_mib(runner))
        sender.join()
        questions.close()
    return times, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="at each load")
    parser.add_argument("--requests", type=int, default=1_000_000, help="in the long run")
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--wait", type=float, default=5, help="milliseconds")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model, requests = make_model(Path(folder), args.hidden, 19)
        flood = max(100, int(500 * args.seconds))
        capacity = flood / serve(model, requests, itertools.repeat(0, flood), flood, args.wait)[0][-1]
        print(f"TreeLSTM, H = {args.hidden}, -b 64 --wait {args.wait:g}: at most {capacity:,.0f} requests a second")
        for name, share in (("light", 0.02), ("heavy", 0.6)):
            rate, rng = share * capacity, random.Random(2)
            count = max(10, int(rate * args.seconds))
            due = list(itertools.accumulate(rng.expovariate(rate) for _ in range(count)))
            times = serve(model, requests, due, count, args.wait)[0]
            cuts = statistics.quantiles([1e3 * (a - b) for a, b in zip(times, due)], n=100, method="inclusive")
            print(f"{name} load, {rate:,.0f} a second: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms")
        model, requests = make_model(Path(folder), 8, 3)
        memory = serve(model, requests, itertools.repeat(0, args.requests), args.requests, args.wait)[1]
        print(f"{args.requests:,} requests: {memory[0]:.1f} MiB after a tenth, {memory[-1]:.1f} MiB at the end")


if __name__ == "__main__":
    main()
