"""The functions of cells, in NumPy."""

import math

import numpy as np


def logsumexp(x, axis=None, keepdims=False):
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def log_softmax(x, axis=-1):
    return x - logsumexp(x, axis, keepdims=True)


def cross_entropy(x, target):
    weights = target if np.ndim(target) == x.ndim else np.eye(x.shape[-1])[target]
    return -(weights * log_softmax(x)).sum(-1)


def or_zero(reduction):
    """A reduction of nothing is 0."""

    def reduce(x, axis=None, **options):
        return reduction(x, axis, **options) if np.size(x) else np.sum(x, axis, keepdims=options.get("keepdims", False))

    return reduce


def layer_norm(x, gain=1, bias=0):
    centred = x - or_zero(np.mean)(x, -1, keepdims=True)
    return centred / np.sqrt(or_zero(np.var)(x, -1, keepdims=True) + 1e-5) * gain + bias


def concat(*parts, axis=0):
    if isinstance(parts[0], list):
        return np.concatenate(*parts) if len(parts) > 1 else np.concatenate(parts[0], axis)
    return np.concatenate([np.atleast_1d(part) for part in parts], axis)


def by_groups(reduction):
    def reduce(x, groups, n):
        rows = [or_zero(reduction)(x[np.equal(groups, group)], 0) for group in range(n)]
        return np.reshape(rows, (n, *x.shape[1:]))

    return reduce


def segment_softmax(x, groups, n):
    return np.exp(x) / by_groups(np.sum)(np.exp(x), groups, n)[groups]


def argsort(x, axis=-1, descending=False):
    return np.argsort(-x if descending else x, axis, kind="stable")


def topk(x, k, axis=-1):
    places = np.take(argsort(x, axis, descending=True), range(k), axis)
    return np.take_along_axis(x, places, axis), places


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf, otypes=[float])

SAME_IN_NUMPY = """abs append arange ceil clip cos cumsum dot exp floor inf log maximum minimum outer pi prod sign sin
    sort split sqrt stack sum tanh where"""
FUNCTIONS = (
    {name: getattr(np, name) for name in SAME_IN_NUMPY.split()}
    | {name: or_zero(getattr(np, name)) for name in ["argmax", "argmin", "max", "mean", "min", "std", "var"]}
    | {f"segment_{name}": by_groups(getattr(np, name)) for name in ["sum", "mean", "max", "min"]}
    | {f.__name__: f for f in [argsort, concat, cross_entropy, layer_norm, log_softmax, logsumexp, sigmoid, topk]}
    | {
        "null": None,
        "true": True,
        "erf": erf,
        "segment_softmax": segment_softmax,
        "softmax": lambda x, axis=-1: np.exp(log_softmax(x, axis)),
        "binary_cross_entropy": lambda x, y: -np.log(sigmoid(x) ** y * sigmoid(-x) ** (1 - y)),
        "softplus": lambda x: np.logaddexp(0, x),
        "relu": lambda x: np.maximum(x, 0),
        "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
        "elu": lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
        "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
        "silu": lambda x: x * sigmoid(x),
        "one_hot": lambda k, n: np.eye(n)[k],
        "zeros": lambda *sizes: np.zeros(np.ravel(sizes)),
        "ones": lambda *sizes: np.ones(np.ravel(sizes)),
        "reshape": lambda x, *sizes: x.reshape(*sizes),
        "transpose": lambda x, *axes: x.transpose(*axes),
    }
)
