"""Keras 2's LSTM and Dense layers in NumPy. Writes keras.jsonl with sequences, and prints the outputs at each step.

Usage: keras_lstm.py WEIGHTS INPUTS
"""

import json
import sys
from pathlib import Path

import h5py
import numpy as np


def hard_sigmoid(z):
    return np.clip(0.2 * z + 0.5, 0, 1)


with h5py.File(sys.argv[1]) as weights, h5py.File(sys.argv[2]) as inputs:
    lstm = {name: tensor[()] for name, tensor in weights["lstm_1/lstm_1"].items()}
    dense = {name: tensor[()] for name, tensor in weights["dense_1/dense_1"].items()}
    # The published sequences have one step, which would leave the recurrent weights unused.
    sequences = inputs["inputs/lstm_1_input"][()].astype(float).reshape(-1, 4, 1)

Path("keras.jsonl").write_text("".join(json.dumps({"x": x}) + "\n" for x in sequences.tolist()))
for sequence in sequences:
    h = c = np.zeros(len(lstm["recurrent_kernel:0"]))
    for x in sequence:
        i, f, g, o = np.split(x @ lstm["kernel:0"] + h @ lstm["recurrent_kernel:0"] + lstm["bias:0"], 4)
        c = hard_sigmoid(f) * c + hard_sigmoid(i) * np.tanh(g)
        h = hard_sigmoid(o) * np.tanh(c)
        print(*h @ dense["kernel:0"] + dense["bias:0"])
