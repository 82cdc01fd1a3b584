"""Writes a model and examples that compute every case, and compares its results with NumPy's.

Usage: cells.py write FORM      makes model.pleat and examples.jsonl
       cells.py compare FORM    reads start.h5, examples.jsonl and results.jsonl

A variable is its weight plus the example's numbers. The FORM "cell" passes those to a cell, "def" computes in a def,
and "weights" is a cell in which some variables are the weights alone. Cases share weights, as --check takes time for
each. With more WEIGHT_SETS, a wrong gradient names its case.
"""

import json
import re
import sys
from pathlib import Path

import h5py
import numpy as np
from cases import BODIES, EXPRESSIONS, HELPERS, SHAPES
from functions import FUNCTIONS

EXAMPLES = 6
WEIGHT_SETS = 3
BARE_WEIGHTS = "tymc"


def cases_for(form):
    """Gives each case's number, its text in Pleat and in NumPy, and the variables that it uses."""
    for number, case in enumerate(EXPRESSIONS + ([] if form == "def" else BODIES)):
        pleat, numpy = (case, case) if isinstance(case, str) else case
        yield number, pleat, numpy, [name for name in SHAPES if re.search(rf"\b{name}\b", pleat)]


def is_bare(form, name):
    return form == "weights" and name in BARE_WEIGHTS


def case_source(form, number, pleat, names):
    """Gives the case's declarations, and its call."""
    own = number % WEIGHT_SETS
    passed = [name for name in names if not is_bare(form, name)]
    if form == "def":
        lines = [f"def case{number}({', '.join(['k', *passed])}) {{"]
    else:
        lines = [f"cell case{number}({', '.join(['k: int'] + [f'{name}: {SHAPES[name]}' for name in passed])}) {{"]
    lines += [f"{name} = {name}{own}" for name in names if name not in passed]
    lines += [pleat if "return" in pleat else f"return {pleat}", "}"]
    return lines, f"case{number}({', '.join(['k'] + [f'{name}{own} + example.{name}' for name in passed])})"


def write(form):
    declarations = ["input jsonl", HELPERS]
    declarations += [f"param {name}{own}{SHAPES[name]} = uniform(0.4)" for name in SHAPES for own in range(WEIGHT_SETS)]
    main = ["def main(example) {", "k = argmax(one_hot(example.k, 3))" if form == "def" else "k = example.k"]
    for number, pleat, _, names in cases_for(form):
        lines, call = case_source(form, number, pleat, names)
        declarations += lines
        # The sine gives each element a gradient of its own.
        main += [f"value = {call}", f"output case{number} = value", "loss sum(sin(value + 0.5))"]
    Path("model.pleat").write_text("\n".join([*declarations, *main, "}\n"]))
    random = np.random.default_rng(1)
    with Path("examples.jsonl").open("w") as out:
        for i in range(EXAMPLES):
            example = {name: random.uniform(-1, 1, shape) for name, shape in SHAPES.items()}
            example["p"] = example["p"] / 2 + 1.5
            example["s"] = np.array((-1) ** i * (0.5 + i / 10))
            example["t"] = np.array((-1) ** (i // 2) * 0.9)
            print(json.dumps({name: value.tolist() for name, value in example.items()} | {"k": i % 3}), file=out)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_weights():
    with h5py.File("start.h5") as checkpoint:
        return {name: np.float64(values[()]) for name, values in checkpoint["params"].items()}


def agrees(number, pleat, result, value):
    expected = np.array(np.array(value, dtype=float).tolist())  # JSON loses the axes after an empty one
    actual = np.array(result["outputs"][f"case{number}"][0], dtype=float)
    same = actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-4, atol=2e-5)
    if not same:
        print(f"case {number}, example {result['id']}: {pleat}\n  is {actual}\n  not {expected}")
    return same


def compare(form):
    weights = read_weights()
    pairs = list(zip(read_lines("examples.jsonl"), read_lines("results.jsonl"), strict=True))
    wrong = 0
    for number, pleat, numpy, names in cases_for(form):
        for example, result in pairs:
            variables = {
                name: weights[f"{name}{number % WEIGHT_SETS}"] + (0 if is_bare(form, name) else np.array(example[name]))
                for name in names
            }
            if not agrees(number, pleat, result, eval(numpy, FUNCTIONS | variables | {"k": example["k"]})):
                wrong += 1
                break
    sys.exit(wrong > 0)


if __name__ == "__main__":
    {"write": write, "compare": compare}[sys.argv[1]](sys.argv[2])
