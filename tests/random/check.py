"""Usage: check.py FIRST [LAST [STEP]]

For each seed, makes a random model and examples in a folder of that name, and checks with the tools on PATH that
batching changes no result, and that values and gradients are NumPy's. Even seeds have free sizes.
The folder of a seed that fails is kept.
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
from oracle import Oracle
from sizes import SizedModel

COUNTS = [6, 6, 12, 12, 40]  # of examples; the most fill the widest kernels
FEW = 6  # examples that NumPy runs
INPUTS = ("h", "x")  # the fields that hold real numbers
STEP = 1e-7
ONE_AT_A_TIME = "schedule --policy none -b 1 traces.h5"


class Failure(Exception):
    pass


class Refusal(Exception):
    """The model asks for something that Pleat need not do, and Pleat has said so."""


def moved(value, steps: dict, field: str = ""):
    """The examples, with the next of its field's steps added to each real number."""
    if isinstance(value, dict):
        return {key: moved(item, steps, key) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, steps, field) for item in value]
    return value + next(steps[field]) if field in steps else value


def count_numbers(value, wanted: str, field: str = "") -> int:
    if isinstance(value, dict):
        return sum(count_numbers(item, wanted, key) for key, item in value.items())
    return sum(count_numbers(item, wanted, field) for item in value) if isinstance(value, list) else field == wanted


def close(actual, expected) -> bool:
    actual = np.array(actual, float)
    same_shape = actual.shape == expected.shape or actual.size == expected.size == 0
    return same_shape and np.allclose(actual.ravel(), expected.ravel(), 3e-4, 3e-4)


def brief(values) -> str:
    return f"{np.ravel(values)[:4]} of shape {np.shape(values)}"


class Trial:
    def __init__(self, folder: Path, seed: int):
        self.folder, self.random, self.draw = folder, Random(seed), np.random.default_rng(seed)
        self.model, make = (Model(self.random), example) if seed % 2 else (SizedModel(self.random), SizedModel.example)
        source = self.model.source()
        self.examples = [make(self.random) for _ in range(self.random.choice(COUNTS))]
        (folder / "model.pleat").write_text(source)
        (folder / "examples.jsonl").write_text("".join(json.dumps(e) + "\n" for e in self.examples))
        self.shell("parse-to-trace -j 1 -m model.pleat examples.jsonl -o traces.h5")
        self.shell(f"checkpoint init --seed {seed} traces.h5 -o start.h5")
        with h5py.File(folder / "start.h5") as file:
            self.params = {name: data[()].astype(float) for name, data in file.get("params", {}).items()}
            self.oracle = Oracle(source, list(file["vocab/words"].asstr()), self.model.state)

    def shell(self, command: str) -> bytes:
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=self.folder, capture_output=True)
        if done.returncode == 1 and any(message.encode() in done.stderr for message in self.model.refusals):
            raise Refusal
        if done.returncode:
            raise Failure(f"{command}\nended with status {done.returncode}: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def batched(self, sizes: list[int]) -> str:
        policy = self.random.choice(["default", "default", "depth", "agenda"])
        return f"schedule --policy {policy} -b {self.random.choice(sizes)} traces.h5"

    def same_results(self, mode: str, *ways: list[int]) -> list[dict]:
        run = f"run-forward -c start.h5 --json {mode}"
        expected = self.shell(f"{ONE_AT_A_TIME} | {run} -j 1")
        if expected.count(b"\n") != len(self.examples):
            raise Failure("not every example has a result")
        for sizes in ways:
            command = f"{self.batched(sizes)} | {run} -j {self.random.randint(1, 3)}"
            if self.shell(command) != expected:
                raise Failure(f"{command}\ndiffers from one call at a time")
        return [json.loads(line) for line in expected.splitlines()]

    def gradients(self, command: str) -> dict[str, np.ndarray]:
        self.shell(f"{command} -o gradients.h5")
        with h5py.File(self.folder / "gradients.h5") as file:
            found = {name: data[()] for name, data in file.get("input_grads", {}).items()}
            rows = {name: data[()] for name, data in file.get("grad_rows", {}).items()}
            for name, data in file.get("grads", {}).items():
                found[name] = np.zeros_like(self.params[name])
                found[name][rows.get(name, ...)] = data[()]
        return found

    def same_gradients(self) -> None:
        run = "run-backward -c start.h5" + self.random.choice(["", " --input-grads"])
        expected = self.gradients(f"{ONE_AT_A_TIME} | {run} -j 1")
        largest = max(np.abs(values).max(initial=0) for values in expected.values())
        plans = self.batched([3, 17, 40])
        actual = self.gradients(f"{plans} | {run} -j 1")
        tape = self.random.choice(["", "run-forward -c start.h5 --tape | "])
        again = f"{plans} | {tape}{run} -j {self.random.randint(2, 3)}"
        repeated = self.gradients(again)
        if not expected.keys() == actual.keys() == repeated.keys():
            raise Failure(f"{again}\ngives gradients of other things than one call at a time")
        for name, values in expected.items():
            rounding = 1e-4 * np.abs(values).max(initial=0) + 1e-5 * largest
            if not np.allclose(actual[name], values, 0, rounding):
                raise Failure(f"{plans} | {run}\ngives another gradient of {name} than one call at a time")
            # With pauses, a tape's replay may add the examples' gradients in another order.
            if not np.allclose(repeated[name], actual[name], 0, rounding if tape and self.model.pauses else 0):
                raise Failure(f"{again}\ngives another gradient of {name} than one thread without a tape")

    def numpy_runs(self, steps: dict, firsts=(None,) * FEW) -> list:
        params = {name: value + steps.get(name, 0) for name, value in self.params.items()}
        examples = moved(self.examples[:FEW], {name: steps[name].flat for name in INPUTS if name in steps})
        return [self.oracle.run(params, e, first) for e, first in zip(examples, firsts)]

    def value_fault(self, results: list[dict], runs: list) -> str:
        for result, run in zip(results, runs):
            pairs = {"the loss": (result.get("loss", 0), run.loss)}
            pairs |= {name: (result["metrics"].get(name), np.mean(values)) for name, values in run.metrics.items()}
            for name, rows in run.outputs.items():
                if len(found := result["outputs"].get(name, [])) != len(rows):
                    return f"example {result['id']} has {len(found)} rows of {name}, and in NumPy {len(rows)}"
                pairs |= {f"row {at} of {name}": pair for at, pair in enumerate(zip(found, rows))}
            for what, (actual, expected) in pairs.items():
                if not close(actual, np.array(expected)):
                    return f"in example {result['id']}, {what} is {brief(actual)}, and in NumPy {brief(expected)}"
        return ""

    def slope_fault(self, gradients: dict, names: list[str], start: dict, runs: list) -> str:
        """Moves along a random direction, further where the gradient is small so that each name counts alike."""
        norms = {name: np.linalg.norm(gradients[name]) for name in names}
        floor = 0.03 * max(*map(np.linalg.norm, gradients.values()), 0.1)
        way = {name: self.draw.normal(size=gradients[name].shape) / max(norms[name], floor) for name in names}

        def loss(step):
            steps = {name: start.get(name, 0) + step * way.get(name, 0) for name in start | way}
            return sum(run.loss for run in self.numpy_runs(steps, runs))

        actual = sum((gradients[name] * way[name]).sum() for name in names)
        expected = (loss(STEP * floor) - loss(-STEP * floor)) / (2 * STEP * floor)
        if abs(actual - expected) < 3e-4 * len(names) ** 0.5:
            return ""
        if len(names) == 1:
            return f"the slope along {names[0]} is {actual}, and in NumPy {expected}"
        halves = names[: len(names) // 2], names[len(names) // 2 :]
        return next(filter(None, (self.slope_fault(gradients, half, start, runs) for half in halves)), "")

    def match_numpy(self, results: list[dict]) -> None:
        """Rounding may tip a decision the other way, so weights that differ in their last bits get a try too."""
        command = f"parse-to-trace --take {FEW} traces.h5 | run-backward -c start.h5 --eval --input-grads"
        gradients = self.gradients(command)
        for name in INPUTS:
            gradients.setdefault(name, np.zeros(count_numbers(self.examples[:FEW], name)))
        faults = []
        for jitter in 0, *[3e-7] * 3:
            start = {name: jitter * self.draw.normal(size=p.shape) for name, p in self.params.items() if jitter}
            runs = self.numpy_runs(start)
            names = [*self.params, *INPUTS]
            faults.append(self.value_fault(results, runs) or self.slope_fault(gradients, names, start, runs))
            if not faults[-1]:
                return
        raise Failure(f"{command}\n{faults[0]}")

    def check(self) -> None:
        # Small batches are many, so inference remembers results across them and runs them side by side.
        results = self.same_results("", [1, 2, 3, 4, 7], [11, 40])
        if self.model.drops:
            self.same_results("--tape", [3, 17, 40])
        self.same_gradients()
        if not self.model.draws:
            self.match_numpy(results)
        if self.random.random() < (0.4 if self.model.draws else 0.05):  # it takes as long as all the rest
            self.shell("parse-to-trace --take 2 traces.h5 | run-backward -c start.h5 --input-grads --check >/dev/null")


def main() -> int:
    first, *more = map(int, sys.argv[1:])
    seeds, failed, refused = range(first, (more or [first])[0] + 1, *more[1:]), 0, 0
    for seed in seeds:
        folder = Path(f"seed-{seed}")
        folder.mkdir(exist_ok=True)
        try:
            Trial(folder, seed).check()
        except Refusal:
            refused += 1
        except Failure as failure:
            print(f"{folder}: {failure}", flush=True)
            failed += 1
            continue
        shutil.rmtree(folder)
    print(f"{len(seeds) - failed - refused} passed, {failed} failed, {refused} rightly refused")
    return failed > 0 or refused == len(seeds)


if __name__ == "__main__":
    sys.exit(main())
