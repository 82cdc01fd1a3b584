"""Runs a random model in NumPy, in float64. Pleat's language is so near Python that each line translates by itself."""

import math
import re
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

REWRITES = [
    (r"^(input|vocab|param) .*|^ *}( grad.*)?$", ""),
    (r"} else", "else"),
    (r" \{( (.*) \})?$", r": \2"),
    (r"\b(output|metric) (\w+) = (.*)", r"run.\1s['\2'].append(np.array(\3, np.float64))"),
    (r"\bloss (.*)", r"run.loss += \1"),
]


def cell_head(match: re.Match) -> str:
    """Converts each argument as its type says, and takes the free sizes from them."""
    name, sizes, arguments = match[1], re.findall(r"\w+", match[2] or ""), match[3]
    declared = re.findall(r"(\w+): (\w*)(?:\[(.*?)\])?", arguments)
    steps = []
    for argument, kind, shape in declared:
        axes = re.findall(r"\w+", shape)
        fixed = [int(axis) if axis.isdigit() else 0 for axis in axes]
        steps.append(f"{argument} = convert({argument}, '{kind}', {fixed})")
        steps += [f"{axis} = {argument}.shape[{at}]" for at, axis in enumerate(axes) if axis in sizes]
    return f"def {name}({', '.join(argument for argument, _, _ in declared)}):\n    {'; '.join(steps)}"


def translate(source: str) -> str:
    source = re.sub(r"^cell (\w+)(\[.*?\])?\((.*)\) \{$", cell_head, source, flags=re.M)
    for pattern, replacement in REWRITES:
        source = re.sub(pattern, replacement, source, flags=re.M)
    return source


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def logsumexp(x, axis=None, keepdims=False):
    return np.logaddexp.reduce(x, axis, keepdims=keepdims)


def softmax(x, axis=-1):
    if isinstance(x, list):
        return list(softmax(np.array(x), 0))
    return np.exp(log_softmax(x, axis))


def log_softmax(x, axis=-1):
    return x - logsumexp(x, axis, True)


def cross_entropy(logits, k):
    return -np.take_along_axis(log_softmax(logits), np.array(k, int)[..., None], -1)[..., 0]


def sizes(given):
    return given[0] if len(given) == 1 else given


def segments(combine):
    def each(x, groups, n):
        result = np.zeros((n, *x.shape[1:]))
        for group in set(groups):
            result[group] = combine(x[groups == group], 0)
        return result

    return each


erf = np.vectorize(math.erf, otypes=[float])
FUNCTIONS = {name: getattr(np, name) for name in "tanh sin cos exp log sqrt abs clip where maximum minimum".split()}
FUNCTIONS |= {name: getattr(np, name) for name in "dot outer argmax arange split".split()}
FUNCTIONS |= {f.__name__: f for f in (sigmoid, logsumexp, softmax, log_softmax, cross_entropy)}
FUNCTIONS |= {f"segment_{name}": segments(getattr(np, name)) for name in ("sum", "mean", "max", "min")}
FUNCTIONS |= {
    "np": np,
    "pow": np.power,
    "erf": erf,
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "silu": lambda x: x * sigmoid(x),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "layer_norm": lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
    "segment_softmax": lambda x, groups, n: np.exp(x) / segments(np.sum)(np.exp(x), groups, n)[groups],
    "zeros": lambda *shape: np.zeros(sizes(shape)),
    "ones": lambda *shape: np.ones(sizes(shape)),
    "reshape": lambda x, *shape: np.reshape(x, sizes(shape)),
    "transpose": lambda x, *axes: np.transpose(x, axes or None),
    "concat": lambda *parts, axis=0: np.concatenate(sizes(parts), axis),
    "stack": lambda *parts, axis=0: np.stack(sizes(parts), axis),
    "dropout": lambda x, *_: x,
    "collect": lambda *_: None,
}


def as_record(value):
    if isinstance(value, dict):
        return SimpleNamespace(**{key: as_record(item) for key, item in value.items()})
    return [as_record(item) for item in value] if isinstance(value, list) else value


class Oracle:
    """Out of training. `empty` is the shape of the items of any list that may have none."""

    def __init__(self, source: str, words: list[str], empty: tuple[int, ...]):
        self.words, self.empty = words, empty
        self.names = FUNCTIONS | {name: self.reduction(getattr(np, name)) for name in ("sum", "mean", "max", "min")}
        self.names |= {"convert": self.convert, "top": self.top, "truncate": lambda *values: self.hold(values)}
        self.names |= {"float": self.hold, "stop_gradient": self.hold, "words": words}
        exec(translate(source), self.names)

    def convert(self, value, kind: str, shape: list[int]):
        if kind == "words":
            entry = np.vectorize(lambda word: self.words.index(word) if word in self.words else 0, otypes=[int])
            return entry(value)[()]
        if kind:
            return np.array(value, int)[()]
        return np.zeros(shape) if isinstance(value, list) and not value else np.array(value, float)

    def reduction(self, combine):
        def over(x, axis=None, keepdims=False):
            if isinstance(x, list):
                return combine(x, 0) if x else np.zeros(self.empty)
            return combine(x, axis, keepdims=keepdims) if np.size(x) else np.sum(x, axis, keepdims=keepdims)

        return over

    def top(self, k, scores, items):
        order = sorted(range(len(items)), key=lambda at: -scores[at])
        return ([items[at] for at in order] + [np.zeros(self.empty)] * k)[:k]

    def hold(self, value):
        """No gradient passes: a run with moved numbers gets what the first run had here."""
        run = self.names["run"]
        run.held.append(run.first.held[len(run.held)] if run.first else value)
        return run.held[-1]

    def run(self, params: dict, example: dict, first=None) -> SimpleNamespace:
        run = SimpleNamespace(loss=0.0, outputs=defaultdict(list), metrics=defaultdict(list), held=[], first=first)
        self.names.update(params, run=run)
        self.names["main"](as_record(example))
        return run
