"""Usage: prepare.py CASE. Makes traces.h5 and model.h5 for a bundled model, `operations`, `sizes` or `random SEED`."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from random import Random

import numpy as np

HERE = Path(__file__).parent


def from_folder(folder, module):
    """Both folders have a models.py, so a run takes only one of them."""
    sys.path.insert(0, str(HERE.parent / folder))
    return import_module(module)


def start(model, values):
    Path("examples.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))
    subprocess.run(["parse-to-trace", "-m", model, "examples.jsonl", "-o", "traces.h5"], check=True)
    subprocess.run(["checkpoint", "init", "traces.h5", "-o", "model.h5"], check=True)


def operations():
    examples, draw = from_folder("reference", "examples"), np.random.default_rng(1)
    for i, size in enumerate([9, 1, 4, 12, 5, 2, 7, 3]):
        yield {"words": examples.words(draw, size), "x": examples.rows(draw, 5), "pauses": i in (2, 4)}


def sizes():
    """One list of edges is too long for a single pass of the sort."""
    examples, draw = from_folder("reference", "examples"), np.random.default_rng(1)
    for nodes, edges, s in [(9, 20, 1), (1, 2, -1), (0, 0, 1), (34, 1030, -0.5), (5, 7, 2), (3, 0, 0.5)]:
        sources, targets = draw.integers(max(nodes, 1), size=(2, edges)).tolist()
        yield {"words": examples.words(draw, nodes), "sources": sources, "targets": targets, "s": s}


def random_model(seed):
    """Even seeds have free sizes. A model that may rightly be refused is drawn again."""
    models, sized, draw = from_folder("random", "models"), from_folder("random", "sizes").SizedModel, Random(seed)
    kind, example = (models.Model, models.example) if seed % 2 else (sized, sized.example)
    while True:
        model = kind(draw)
        Path("model.pleat").write_text(model.source())
        if not model.refusals:
            return start("model.pleat", [example(draw) for _ in range(12)])


match sys.argv[1:]:
    case ["--list"]:
        print(*from_folder("reference", "compare").TABLE)
    case ["operations"]:
        start(HERE / "operations.pleat", operations())
    case ["sizes"]:
        start(HERE / "sizes.pleat", sizes())
    case ["random", seed]:
        random_model(int(seed))
    case [name]:
        from_folder("reference", "compare").Comparison(name, [])
