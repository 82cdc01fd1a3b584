"""Usage: prepare.py CASE. Makes traces.h5 and model.h5 for a bundled model, `operations`, or `random SEED`."""

import json
import runpy
import sys
from pathlib import Path
from random import Random

import numpy as np

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parent / "reference"), str(HERE.parent / "random")]

import compare  # noqa: E402
import examples  # noqa: E402

if sys.argv[1] == "--list":
    print(*compare.TABLE)
elif sys.argv[1] == "operations":
    draw = np.random.default_rng(1)
    with Path("examples.jsonl").open("w") as out:
        for i, size in enumerate([9, 1, 4, 12, 5, 2, 7, 3]):
            example = {"words": examples.words(draw, size), "x": examples.rows(draw, 5), "pauses": i in (2, 4)}
            print(json.dumps(example), file=out)
    compare.shell(f"parse-to-trace -m '{HERE}/operations.pleat' examples.jsonl -o traces.h5")
    compare.shell("checkpoint init traces.h5 -o model.h5")
elif sys.argv[1] == "sizes":
    draw = np.random.default_rng(1)
    with Path("examples.jsonl").open("w") as out:
        for n, e, s in [(9, 20, 1), (1, 2, -1), (0, 0, 1), (40, 1100, -0.5), (5, 7, 2), (3, 0, 0.5)]:
            sources, targets = draw.integers(max(n, 1), size=(2, e)).tolist()
            print(json.dumps({"words": examples.words(draw, n), "sources": sources, "targets": targets, "s": s}), file=out)
    compare.shell(f"parse-to-trace -m '{HERE}/sizes.pleat' examples.jsonl -o traces.h5")
    compare.shell("checkpoint init traces.h5 -o model.h5")
elif sys.argv[1] == "random":
    generator = runpy.run_path(str(HERE.parent / "random/models.py"))
    random = Random(int(sys.argv[2]))
    Path("model.pleat").write_text(generator["Model"](random).source())
    Path("examples.jsonl").write_text("".join(json.dumps(generator["example"](random)) + "\n" for _ in range(20)))
    compare.shell("parse-to-trace -m model.pleat examples.jsonl -o traces.h5")
    compare.shell("checkpoint init traces.h5 -o model.h5")
else:
    compare.Comparison(sys.argv[1], [])
