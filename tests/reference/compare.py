"""Usage: compare.py MODEL [NAME=VALUE...]. Holds a bundled model to its NumPy form, on random weights and examples.

Where tests/pytorch has PyTorch's losses and gradients for the model, it is held to those too, on their weights.
"""

import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Callable

import examples
import h5py
import models
import numpy as np

SIZES = [3, 0, 6, 1, 8, 2, 5, 4, 7]
STEP = 1e-6
STORED = Path(__file__).parent.parent / "pytorch"
BRANCHES = {"boundary1": 2, "boundary2": 2, "reduce": 2, "expert": 4}  # outputs that show a choice, of how many


@dataclass
class Setting:
    make_example: Callable
    constants: str
    exact_gradients: bool = True  # no straight-through rule, stopped gradient or truncation
    any_spelling: bool = True  # of a label; if not, it is a string or null, as the model's own format gives it


TABLE = {
    "treelstm": Setting(examples.tree, "E=4 H=5", any_spelling=False),
    "tree-gru": Setting(examples.tree, "E=4 H=5", any_spelling=False),
    "lstm-block": Setting(examples.sequence, "I=3 H=5 PEEPHOLE=1 FORGET_BIAS=0.5 CELL_CLIP=0.6", exact_gradients=False),
    "dynamic-rnn": Setting(examples.sequence, "I=3 H=5"),
    "word-lm": Setting(examples.text_with_state, "H=5 BPTT=100"),
    "char-lstm": Setting(examples.text, "H=3 BPTT=7", exact_gradients=False),
    "lstm-tagger": Setting(examples.sentence, "E=4 H=5", any_spelling=False),
    "bilstm-tagger": Setting(examples.sentence, "WORD_E=4 CHAR_E=2 CHAR_H=3 H=5 DROPOUT=0", any_spelling=False),
    "bilstm-crf": Setting(examples.entities, "E=3 H=3 DROPOUT=0"),
    "child-sum": Setting(examples.scored_pair, "E=4 H=5 HEAD=3"),
    "graph-conv": Setting(examples.graph, "H=7", any_spelling=False),
    "graph-sage": Setting(examples.whole_graph, "H=5"),
    "gat": Setting(examples.whole_graph, "H=6 HEADS=2 LAYERS=2", any_spelling=False),
    "mpnn": Setting(examples.whole_graph, "H=4 EDGE_H=2 LAYERS=2 NODE_FEATURES=0 EDGE_FEATURES=0"),
    "transformer-tagger": Setting(examples.sentence, "H=8 LONGEST=8 DROPOUT=0", any_spelling=False),
    "biaffine-parser": Setting(examples.parsed_sentence, "WORD_E=3 TAG_E=2 H=3 ARC=3 LABEL=2 DROPOUT=0"),
    "protein": Setting(
        examples.graph,
        "NODE_FEATURES=2 EDGE_FEATURES=3 SCALE=0.5 H=7 EDGE_H=2 K=3 DENSE=9 DROPOUT=0",
        any_spelling=False,
    ),
    "hm-lstm": Setting(examples.text, "H=6 BPTT=13 SKIP=1 BOUNDARY_BIAS=-0.1", exact_gradients=False),
    "shift-reduce": Setting(examples.labelled_tokens, "H=5 BASELINE=1.5", exact_gradients=False),
    "spinn": Setting(examples.tokens_or_tree, "H=5 TRACKER=3"),
    "seq2seq": Setting(examples.translation, "E=4 H=5 SLACK=2 BEAM=1"),
    "moe": Setting(examples.point, "I=3 H=6"),
}


class Run:
    """One example's results. `hold` gives a value no gradient: later runs get what the first run had there."""

    def __init__(self, vocabs, training=False, drawn=None, first=None):
        self.vocabs, self.training, self.drawn, self.first = vocabs, training, drawn, first
        self.loss, self.outputs, self.metrics, self.held = 0.0, defaultdict(list), defaultdict(list), []

    def entry(self, vocab, string):
        return self.vocabs[vocab].index(string) if string in self.vocabs[vocab] else 0

    def string(self, vocab, entry):
        return self.vocabs[vocab][entry]

    def output(self, name, row):
        self.outputs[name].append(row if isinstance(row, str) else np.array(row, dtype=float))

    def metric(self, name, value):
        self.metrics[name].append(float(value))

    def hold(self, value):
        self.held.append(np.array(self.first.held[len(self.held)] if self.first else value))
        return self.held[-1].copy()


def shell(line):
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], stdout=subprocess.PIPE, check=True, text=True).stdout


def assert_close(actual, expected, what, tolerance=2e-5):
    np.testing.assert_allclose(np.array(actual, dtype=float), expected, rtol=tolerance, atol=tolerance, err_msg=what)


class Comparison:
    def __init__(self, name, defines, stored=True):
        self.setting = TABLE[name]
        self.reference = getattr(models, name.replace("-", "_"))
        self.draw = np.random.default_rng(1)
        self.examples = [self.setting.make_example(self.draw, size) for size in SIZES]
        self.pytorch = np.load(path) if stored and not defines and (path := STORED / f"{name}.npz").exists() else None
        if self.pytorch:
            self.examples = json.loads(self.pytorch["examples"][()])
        constants = dict(define.split("=") for define in [*self.setting.constants.split(), *defines])
        self.constants = SimpleNamespace(**{key: json.loads(value) for key, value in constants.items()})
        self.trace(self.examples, f"-m {name} " + " ".join(f"-D {key}={value}" for key, value in constants.items()))
        shell("checkpoint init traces.h5 -o model.h5")
        with h5py.File("model.h5", "r+") as file:
            for key, data in file["params"].items():  # biases too, and large enough for branches to go both ways
                data[...] = self.pytorch[key] if self.pytorch else self.draw.normal(scale=0.6, size=data.shape)
            self.params = {key: data[()].astype(float) for key, data in file["params"].items()}
            self.vocabs = {key: data.asstr()[()].tolist() for key, data in file.get("vocab", {}).items()}

    def trace(self, values, model):
        Path("examples.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))
        shell(f"parse-to-trace {model} -f jsonl examples.jsonl -o traces.h5")

    def run(self, example, params, **options):
        run = Run(self.vocabs, **options)
        self.reference(run, SimpleNamespace(**params), self.constants, example)
        return run

    def check_values(self, values):
        lines = shell("schedule -b 5 traces.h5 | run-forward -c model.h5 --json")
        assert lines == shell("schedule -b 1 --policy none traces.h5 | run-forward -c model.h5 --json")
        for example, line in zip(values, lines.splitlines(), strict=True):
            actual, expected = json.loads(line), self.run(example, self.params)
            assert_close(actual.get("loss", 0), expected.loss, "loss")
            assert {name for name, rows in actual["outputs"].items() if rows} == set(expected.outputs)
            for name, rows in expected.outputs.items():
                if isinstance(rows[0], str):
                    assert actual["outputs"][name] == rows, name
                else:
                    assert_close(actual["outputs"][name], rows, name)
            for name, numbers in expected.metrics.items():
                assert_close(actual["metrics"][name], np.mean(numbers), name)
        for name, count in BRANCHES.items():
            taken = {row for line in lines.splitlines() for row in json.loads(line)["outputs"].get(name, [])}
            assert len(taken) in (0, count), f"{name} is only ever {taken}, so a branch goes untested"

    def read_gradient(self, file, name):
        gradient = np.zeros_like(self.params[name])
        gradient[file[f"grad_rows/{name}"][()] if f"grad_rows/{name}" in file else ...] = file[f"grads/{name}"][()]
        return gradient

    def check_pytorch(self, file):
        assert_close(file["loss"], self.pytorch["losses"], "PyTorch's losses")
        for name in self.params:
            expected = self.pytorch[f"gradient of {name}"]
            scale = np.abs(expected).max() or 1
            assert_close(
                self.read_gradient(file, name) / scale, expected / scale, f"PyTorch's gradient of {name}", 1e-4
            )

    def check_gradients(self):
        """Along a random direction in each parameter, against central differences of the NumPy form."""
        shell("schedule -b 5 traces.h5 | run-forward -c model.h5 --tape | run-backward -c model.h5 -o gradients.h5")
        tape = shell("run-forward -c model.h5 --tape --json traces.h5").splitlines()
        firsts = [
            self.run(example, self.params, training=True, drawn=json.loads(line)["outputs"])
            for example, line in zip(self.examples, tape, strict=True)
        ]

        def loss(moved):
            runs = zip(self.examples, firsts)
            return sum(self.run(e, self.params | moved, training=True, drawn=f.drawn, first=f).loss for e, f in runs)

        with h5py.File("gradients.h5") as file:
            assert_close(file["loss"], [first.loss for first in firsts], "loss in training")
            if self.pytorch:
                self.check_pytorch(file)
            for name, value in self.params.items():
                if self.pytorch and not self.pytorch[f"gradient of {name}"].any():  # these constants leave it unused
                    continue
                gradient, direction = self.read_gradient(file, name), self.draw.normal(size=value.shape)
                slope = (loss({name: value + STEP * direction}) - loss({name: value - STEP * direction})) / (2 * STEP)
                scale = np.linalg.norm(gradient)
                assert scale > 1e-4, f"{name} has no gradient, so this tests nothing"
                assert_close((gradient * direction).sum() / scale, slope / scale, f"gradient of {name}", 1e-4)
        if self.setting.exact_gradients:
            shell("run-backward -c model.h5 --check traces.h5 -o checked.h5")

    def check_labels(self):
        """Labels may be missing, and either kind may be spelled in any of the ways that files have."""
        unlabelled = examples.without_labels(self.examples)
        given, meant = examples.without_labels(self.examples, [None]), unlabelled
        if self.setting.any_spelling:
            given += examples.without_labels(self.examples, examples.GAPS) + examples.respelled(self.examples)
            meant = unlabelled * 2 + self.examples
        self.trace(given, "-c model.h5")
        self.check_values(meant)

    def check_all(self):
        self.check_values(self.examples)
        self.check_gradients()
        self.check_labels()


if __name__ == "__main__":
    Comparison(sys.argv[1], sys.argv[2:]).check_all()
