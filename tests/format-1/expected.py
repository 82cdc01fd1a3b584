"""Usage: expected.py RESULTS.jsonl GRADIENTS.h5. Compares them with model.pleat as NumPy computes it."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np

HERE = Path(__file__).parent
with h5py.File(HERE / "checkpoint.h5") as file:
    params = {name: data[()].astype(float) for name, data in file["params"].items()}
    words = list(file["vocab/words"].asstr())
examples = [json.loads(line) for line in (HERE / "examples.jsonl").read_bytes().splitlines()]


def forward(example):
    embed, w, b = params["embed"], params["w"], params["b"]
    h, states = np.array(example["x"]), []
    for word in example["words"]:
        h = np.tanh(w @ np.concatenate([h, embed[words.index(word)]]) + b)
        states.append(h := 2 * h if h[0] > 0 else h)
    y = b[::-1] * 0.5
    if states:
        s = np.array(states)
        scores = s.sum(1)
        y = y + s.sum(0) ** 2 + s.mean(0) + s.max(0) - s.min(0) + embed[words.index("a")]
        y = y + s[scores.argmax()] * np.exp(scores[0]) / np.exp(scores).sum()
    while example["halve"] and abs(y).max() > 0.25:
        y = y / 2
    return y, np.log(np.exp(y).sum()) - y[example["k"]]


def slope(values, place, step=1e-6):
    original, ends = values[place], []
    for values[place] in original + step, original - step:
        ends.append(sum(forward(example)[1] for example in examples))
    values[place] = original
    return (ends[0] - ends[1]) / (2 * step)


for example, line in zip(examples, Path(sys.argv[1]).read_bytes().splitlines(), strict=True):
    result, (y, loss) = json.loads(line), forward(example)
    outputs = result["outputs"]
    np.testing.assert_allclose(
        [*outputs["y"][0], result["loss"], result["metrics"]["size"]], [*y, loss, y @ y], 1e-4, 1e-5
    )
    assert outputs["nearest"] == [words[(params["embed"] @ y).argmax()]]
    assert outputs["notes"] == [{"count": len(example["words"]), "halved": example["halve"]}]

with h5py.File(sys.argv[2]) as file:
    for name, values in params.items():
        actual = np.zeros(values.shape)
        actual[file[f"grad_rows/{name}"][()] if f"grad_rows/{name}" in file else ...] = file["grads"][name]
        np.testing.assert_allclose(actual.ravel(), [slope(values, i) for i in np.ndindex(values.shape)], 1e-4, 1e-4)
