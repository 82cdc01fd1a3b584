"""Usage: sweep.py FAULT COUNT COMMAND...

Runs the command, which must write the file `out`, with one fault at a time at up to COUNT evenly spread places. Each
run must give the right file, or fail with a message and leave the earlier `out` and nothing else. FAULT is one of:

    refuse:LIBRARY   a request for memory is refused, by the library built from refuse.c
    cap              the address space is capped
    fill             files cannot grow past a size, as on a full disk
    flip:FILE        one bit of that input is flipped
    kill             the command is killed, which excuses the message
"""

import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import CompletedProcess as Run

EARLIER = b"an earlier output"
OUT = Path("out")
fault, _, operand = sys.argv[1].partition(":")
count, command = int(sys.argv[2]), sys.argv[3:]


def spread(first: int, end: int) -> list[int]:
    return sorted({first + (2 * i + 1) * (end - first) // (2 * count) for i in range(count)})


def run(limit: tuple[int, int] | None = None, **environment: str) -> Run:
    def set_limit():
        resource.setrlimit(limit[0], (limit[1], limit[1]))

    OUT.write_bytes(EARLIER)
    return subprocess.run(
        command, env=os.environ | environment, preexec_fn=limit and set_limit, stderr=subprocess.PIPE, timeout=300
    )


def refuse() -> Iterator[tuple[int, Run]]:
    requests = int(run(LD_PRELOAD=operand).stderr.split()[-2])
    for number in spread(1, requests + 1):
        yield number, run(LD_PRELOAD=operand, REFUSE=str(number))


def cap() -> Iterator[tuple[int, Run]]:
    """From where the program can be loaded to where it has all that it needs."""
    step = 1 << 20
    sizes = range(step, 1 << 32, step)
    least = next(size for size in sizes if run((resource.RLIMIT_AS, size)).returncode in (0, 1))
    enough = next(size for size in sizes[least // step :: 8] if run((resource.RLIMIT_AS, size)).returncode == 0)
    for size in spread(least, enough):
        yield size, run((resource.RLIMIT_AS, size))


def fill() -> Iterator[tuple[int, Run]]:
    for size in spread(0, len(right)):
        yield size, run((resource.RLIMIT_FSIZE, size))


def flip() -> Iterator[tuple[int, Run]]:
    sound = Path(operand).read_bytes()
    for place in spread(0, len(sound)):
        Path(operand).write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        yield place, run()
    Path(operand).write_bytes(sound)


def kill() -> Iterator[tuple[int, Run]]:
    for microseconds in spread(0, int(seconds * 1e6)):
        OUT.write_bytes(EARLIER)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(microseconds / 1e6)
            process.kill()
        yield microseconds, Run(command, process.returncode)


def listing() -> set[str]:
    return set(os.listdir()) - {"out.last-good"}


def complaint(done: Run) -> str | None:
    written = OUT.read_bytes()
    if fault == "kill" and done.returncode == -signal.SIGKILL:
        return None if written in (EARLIER, right) else "left a partial output"
    if done.returncode == 0:
        return None if written == right else "succeeded with another output"
    if done.returncode != 1 or not done.stderr.strip():
        return f"ended with status {done.returncode}: {done.stderr.decode(errors='replace').strip()}"
    if written != EARLIER or listing() != files:
        return "failed, but harmed the earlier output or left a file"
    return None


started = time.monotonic()
run().check_returncode()
seconds, right, files = time.monotonic() - started, OUT.read_bytes(), listing()
failures = wrong = 0
for place, done in {"refuse": refuse, "cap": cap, "fill": fill, "flip": flip, "kill": kill}[fault]():
    failures += done.returncode != 0
    if problem := complaint(done):
        print(f"{fault} at {place}: {' '.join(command)} {problem}", flush=True)
        wrong += 1
sys.exit("no fault had any effect" if not failures else wrong > 0)
