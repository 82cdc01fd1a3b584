"""A run that is stopped at random steps and resumed leaves what an unbroken run does.

Usage: resume.py FIRST_SEED END_SEED, in an empty folder with the tools on the PATH.
"""

import fcntl
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

MODEL = """
input jsonl
const TRUNCATES = 0
const READS = 0
vocab words min 2
param embed[words, 3] = normal(1)
param w[2, 3, 3]
cell step(word: words, h: [3]) { return tanh(embed[word] + w[1] @ dropout(tanh(w[0] @ h), 0.2)) }
def main(e) {
    h = zeros(3)
    for t, word in enumerate(e.words) {
        if TRUNCATES and t % 2 == 1 { h = truncate(h) }
        h = step(word, h)
        if READS and h[1] > 0.5 { h = -h }
        loss (h[0] - e.label) ** 2
        metric rmse = sqrt(average((h[0] - e.label) ** 2))
        metric auc = roc_auc(e.label, h[0])
    }
}
"""
EPOCHS = 4


def output_of(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, text=True, check=True, stdout=subprocess.PIPE).stdout


def make_data(draw: random.Random) -> None:
    Path("model.pleat").write_text(MODEL)
    defines = [f"-D{name}={draw.randrange(2)}" for name in ("TRUNCATES", "READS")]
    for name in ("train.h5", "valid.h5"):
        examples = [
            {"words": [str(draw.randrange(20)) for _ in range(draw.randint(1, 7))], "label": number % 2}
            for number in range(draw.randint(5, 14))
        ]
        output_of(
            "parse-to-trace", "-m", "model.pleat", *defines, "-o", name, given="\n".join(map(json.dumps, examples))
        )
    output_of("checkpoint", "init", "train.h5", "-o", "start.h5")


def draw_options(draw: random.Random) -> list[str]:
    choices = [
        ["-b 1", "-b 3", "-b 4 --by-length", "--max-calls 30"],
        ["--lr 0.2", "--optimizer momentum --lr 0.1", "--optimizer adamw --lr 0.3 --freeze w[0]"],
        ["", "--schedule cosine:2epochs:0.1", "--warmup 3 --schedule linear:3-12"],
        ["", "--valid valid.h5", "--valid valid.h5 --valid-every 3"],
        ["", "--monitor min:rmse", "--monitor auc"],
        ["", "--patience 2"],
        ["--log-every 1", "--log-every 2"],
        ["--save-every 1", "--save-every 3"],
    ]
    return " ".join(draw.choice(options) for options in choices).split()


def train(start: str, name: str, epochs: int, options: list[str]) -> list[str]:
    files = f"-c {start} --epochs {epochs} --log {name}.log --best {name}.best train.h5 -o {name}.h5"
    return ["train", "-j1", *files.split(), *options]


def stop_after(lines: int, number: int, command: list[str]) -> int:
    """The pipe holds one line, so the run cannot get far ahead of its reader."""
    reading, writing = os.pipe2(os.O_DIRECT)
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=writing) as process:
        os.close(writing)
        said = b""
        while line := os.read(reading, 4096):
            said += line
            lines -= 1
            if lines == 0:
                process.send_signal(number)
    os.close(reading)
    assert process.returncode in (0, -number), said
    return process.returncode


def log_of(name: str) -> list[dict[str, object]]:
    return [{**json.loads(line), "seconds": 0} for line in Path(f"{name}.log").read_text().splitlines()]


def is_same(kind: str) -> bool:
    broken = Path(f"broken.{kind}")
    return broken.exists() and broken.read_bytes() == Path(f"whole.{kind}").read_bytes()


def check(seed: int) -> int:
    """Returns how often the run was stopped."""
    draw = random.Random(seed)
    for old in [*Path().glob("whole.*"), *Path().glob("broken.*")]:
        old.unlink()
    make_data(draw)
    options = draw_options(draw)
    print(seed, *options, flush=True)
    output_of(*train("start.h5", "whole", EPOCHS, ["-q", *options]))
    for stops in range(100):
        start = "broken.h5" if Path("broken.h5").exists() else "start.h5"
        left = EPOCHS - json.loads(output_of("checkpoint", "info", "--json", start))["epochs"]
        number = draw.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
        lines = draw.randint(1, len(log_of("whole"))) if stops < 2 else 0
        status = stop_after(lines, number, train(start, "broken", left, options))
        if not status or is_same("h5"):  # the signal may come when the run has finished
            break
    assert log_of("broken") == log_of("whole"), "the logs differ"
    for kind in ("h5", "best"):
        assert is_same(kind), f"whole.{kind} differs"
    return stops


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    assert sum(check(seed) for seed in range(int(sys.argv[1]), int(sys.argv[2]))), "no run was stopped"
