"""As cells.py, for tensors with free sizes. The FORM "cell" computes in cells, and "def" in defs.

A variable is the example's numbers plus a corner of a weight, so that each element has its own gradient. Cases share
their weights, as --check takes time for each; with more WEIGHT_SETS, a wrong gradient names its case.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
from cells import agrees, read_lines, read_weights
from free_cases import BODIES, EXPRESSIONS, FLOATS, HELPERS, INDICES, NOT_EMPTY, WEIGHTS
from functions import FUNCTIONS

SIZES = [dict(zip("nme", sizes, strict=True)) for sizes in [(3, 2, 5), (1, 1, 1), (0, 0, 0), (5, 4, 0), (18, 3, 21)]]
LARGEST = {size: max(sizes[size] for sizes in SIZES) for size in "nme"}
WEIGHT_SETS = 1
ALWAYS_PASSED = ["u", "v", "i"]  # they give n, m and e


def cases_for(form):
    """Gives each case's number, its text in Pleat and in NumPy, its variables, and whether it can take empty ones."""
    cases = NOT_EMPTY + EXPRESSIONS + (BODIES if form == "cell" else [])
    for number, case in enumerate(cases):
        pleat, numpy = (case, case) if isinstance(case, str) else case
        names = [name for name in [*FLOATS, *INDICES, *WEIGHTS] if re.search(rf"\b{name}\b", pleat)]
        yield number, pleat, numpy, names, number >= len(NOT_EMPTY)


def written(shape):
    return f"[{', '.join(map(str, shape))}]"


def real(shape, sizes):
    return [sizes.get(size, size) for size in shape]


def type_of(name):
    return written(FLOATS[name]) if name in FLOATS else "int" + written(INDICES[name][0])


def case_source(form, number, pleat, names):
    """Gives the case's declarations, and its call."""
    passed = list(dict.fromkeys(ALWAYS_PASSED + [name for name in names if name not in WEIGHTS]))
    own = number % WEIGHT_SETS
    lines = [f"cell case{number}[n, m, e]({', '.join(f'{name}: {type_of(name)}' for name in passed)}) {{"]
    lines += [
        f"{name} += {name}{own}{written(f':{size}' for size in FLOATS[name])}" for name in names if name in FLOATS
    ]
    weights = [f"{name} = {name}{own}" for name in names if name in WEIGHTS]
    body = [*weights, pleat if "return" in pleat else f"return {pleat}", "}"]
    call = f"case{number}({', '.join(f'example.{name}' for name in passed)})"
    if form == "cell":
        return lines + body, call
    lines += [f"return {', '.join(passed)}", "}", f"def use{number}(example) {{", f"{', '.join(passed)} = {call}"]
    return [*lines, "n, m, e = len(u), len(v), len(i)", *body], f"use{number}(example)"


def write(form):
    declarations = ["input jsonl", HELPERS]
    for name, shape in (FLOATS | WEIGHTS).items():
        declarations += [
            f"param {name}{own}{written(real(shape, LARGEST))} = uniform(0.4)" for own in range(WEIGHT_SETS)
        ]
    main = ["def main(example) {"]
    for number, pleat, _, names, takes_empty in cases_for(form):
        lines, call = case_source(form, number, pleat, names)
        declarations += lines
        uses = [f"value = {call}", f"output case{number} = value", "loss sum(sin(value + 0.5))"]
        main += uses if takes_empty else ["if example.u {", *uses, "}"]
    Path("model.pleat").write_text("\n".join([*declarations, *main, "}\n"]))
    random = np.random.default_rng(1)
    with Path("examples.jsonl").open("w") as out:
        for sizes in SIZES:
            example = {name: random.uniform(-1, 1, real(shape, sizes)) for name, shape in FLOATS.items()}
            for name, (shape, limit) in INDICES.items():
                example[name] = random.integers(0, max(sizes.get(limit, limit), 1), real(shape, sizes))
            print(json.dumps({name: value.tolist() for name, value in example.items()}), file=out)


def variable(name, weight, given, sizes):
    if name in WEIGHTS:
        return weight
    if name in INDICES:
        return np.array(given, dtype=int).reshape(real(INDICES[name][0], sizes))
    shape = real(FLOATS[name], sizes)
    return np.reshape(given, shape) + weight[tuple(map(slice, shape))]


def compare(form):
    weights = read_weights()
    runs = list(zip(SIZES, read_lines("examples.jsonl"), read_lines("results.jsonl"), strict=True))
    wrong = 0
    for number, pleat, numpy, names, takes_empty in cases_for(form):
        for sizes, example, result in runs:
            values = {
                name: variable(name, weights.get(f"{name}{number % WEIGHT_SETS}"), example.get(name), sizes)
                for name in names
            }
            if (takes_empty or sizes["n"]) and not agrees(
                number, pleat, result, eval(numpy, FUNCTIONS | values | sizes)
            ):
                wrong += 1
                break
    sys.exit(wrong > 0)


if __name__ == "__main__":
    {"write": write, "compare": compare}[sys.argv[1]](sys.argv[2])
