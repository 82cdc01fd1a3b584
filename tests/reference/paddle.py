"""Writes ragged.h5, four unsorted sequences for dynamic-rnn, and expected.h5, by a hand-written backward pass."""

import h5py
import numpy as np
from models import sigmoid

LOD = [0, 2, 6, 7, 10]

with h5py.File("model.h5") as file:
    w, u = file["params/w"][()], file["params/u"][()]
draw = np.random.default_rng(1)
x, h0, target = (draw.normal(size=(rows, 30)).astype(np.float32) for rows in (10, 4, 10))

h, dx, dh0, dw, du = (np.zeros(like.shape) for like in (target, x, h0, w, u))
for k, (start, stop) in enumerate(zip(LOD, LOD[1:])):
    for t in range(start, stop):
        h[t] = sigmoid(x[t] @ w + (h[t - 1] if t > start else h0[k]) @ u)
    for t in reversed(range(start, stop)):
        d = (dh0[k] + h[t] - target[t]) * h[t] * (1 - h[t])
        dw += np.outer(x[t], d)
        du += np.outer(h[t - 1] if t > start else h0[k], d)
        dx[t], dh0[k] = w @ d, u @ d

with h5py.File("ragged.h5", "w") as file:
    for name, values, offsets in (("x", x, LOD), ("h0", h0, range(5)), ("target", target, LOD)):
        file[f"outputs/{name}/values"], file[f"outputs/{name}/offsets"] = values, list(offsets)
with h5py.File("expected.h5", "w") as file:
    file["outputs/h/values"], file["outputs/h/offsets"] = h, LOD
    file["grads/w"], file["grads/u"], file["input_grads/x"], file["input_grads/h0"] = dw, du, dx, dh0
