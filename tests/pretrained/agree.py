"""agree.py TOLERANCE EXPECTED: the results on standard input have the outputs in that file, line for line."""

import json
import sys

import numpy as np

tolerance = float(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as file:
    pairs = list(zip(map(json.loads, sys.stdin), map(json.loads, file), strict=True))
worst = 0.0
for number, (result, expected) in enumerate(pairs, 1):
    for name, wanted in expected.items():
        found = result["outputs"].get(name, [])
        if name not in ("logits", "embedding") or not wanted:
            assert found == wanted, f"line {number}: {name} is {found}, not {wanted}"
            continue
        assert np.shape(found) == np.shape(wanted), f"line {number}: {name} has the shape {np.shape(found)}"
        worst = max(worst, np.abs(np.subtract(found, wanted)).max())
        assert worst <= tolerance, f"line {number}: {name} is off by {worst}"
print(f"{len(pairs)} lines agree to {worst:.1e}")
