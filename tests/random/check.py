"""Usage: check.py FIRST [LAST]

For each seed, makes a random model and examples in a folder of that name, and checks with the tools on PATH that
batching changes no result and that the gradients are right. The folder of a seed that fails is kept.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import h5py
import numpy as np
from models import Model, example

EXAMPLES = 40
ONE_AT_A_TIME = "schedule --policy none -b 1 traces.h5"


class Failure(Exception):
    pass


def shell(folder: Path, command: str) -> bytes:
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=folder, capture_output=True)
    if done.returncode:
        raise Failure(f"{command}\nended with status {done.returncode}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def batched(random: Random, sizes: list[int]) -> str:
    policy = random.choice(["default", "default", "depth", "agenda"])
    return f"schedule --policy {policy} -b {random.choice(sizes)} traces.h5"


def check_results(folder: Path, random: Random) -> None:
    """Small batches are many, so inference remembers results across them and runs them side by side."""
    for mode, ways in ("", [[1, 2, 3], [4, 7, 11], [EXAMPLES]]), ("--tape", [[3, 17, EXAMPLES]]):
        run = f"run-forward -c start.h5 --json {mode}"
        expected = shell(folder, f"{ONE_AT_A_TIME} | {run} -j 1")
        if expected.count(b"\n") != EXAMPLES:
            raise Failure("not every example has a result")
        for sizes in ways:
            command = f"{batched(random, sizes)} | {run} -j {random.randint(1, 3)}"
            if shell(folder, command) != expected:
                raise Failure(f"{command}\ndiffers from one call at a time")


def gradients(folder: Path, command: str) -> dict[str, np.ndarray]:
    shell(folder, f"{command} -o gradients.h5")
    with h5py.File(folder / "gradients.h5") as file, h5py.File(folder / "start.h5") as start:
        found = {f"input {name}": data[()] for name, data in file.get("input_grads", {}).items()}
        for name, data in file["grads"].items():
            found[name] = np.zeros(start["params"][name].shape)
            found[name][file[f"grad_rows/{name}"][()] if f"grad_rows/{name}" in file else ...] = data[()]
    return found


def check_gradients(folder: Path, random: Random) -> None:
    run = "run-backward -c start.h5" + random.choice(["", " --input-grads"])
    expected = gradients(folder, f"{ONE_AT_A_TIME} | {run} -j 1")
    largest = max(np.abs(values).max(initial=0) for values in expected.values())
    plans = batched(random, [3, 17, EXAMPLES])
    actual = gradients(folder, f"{plans} | {run} -j 1")
    replay = f"{plans} | run-forward -c start.h5 --tape | {run} -j {random.randint(2, 3)}"
    replayed = gradients(folder, replay)
    if not expected.keys() == actual.keys() == replayed.keys():
        raise Failure(f"{replay}\ngives gradients of other things than one call at a time")
    for name, values in expected.items():
        if not np.allclose(actual[name], values, 0, 1e-4 * np.abs(values).max(initial=0) + 1e-5 * largest):
            raise Failure(f"{plans} | {run}\ngives another gradient of {name} than one call at a time")
        if not np.array_equal(replayed[name], actual[name]):
            raise Failure(f"{replay}\ngives another gradient of {name} than one thread without a tape")
    shell(folder, f"parse-to-trace -c start.h5 --take 4 examples.jsonl | {run} --check -o /dev/null")


def check(folder: Path, seed: int) -> None:
    random = Random(seed)
    (folder / "model.pleat").write_text(Model(random).source())
    (folder / "examples.jsonl").write_text("".join(json.dumps(example(random)) + "\n" for _ in range(EXAMPLES)))
    shell(folder, "parse-to-trace -m model.pleat examples.jsonl -o traces.h5")
    shell(folder, f"checkpoint init --seed {seed} traces.h5 -o start.h5")
    check_results(folder, random)
    check_gradients(folder, random)


def main() -> int:
    failed = False
    for seed in range(int(sys.argv[1]), int(sys.argv[-1]) + 1):
        folder = Path(f"seed-{seed}")
        folder.mkdir(exist_ok=True)
        try:
            check(folder, seed)
            shutil.rmtree(folder)
        except Failure as failure:
            print(f"{folder}: {failure}", flush=True)
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
