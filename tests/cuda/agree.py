"""Usage: agree.py (EXPECTED ACTUAL)... Each pair of HDF5 or JSON Lines files is equal, but for 1e-4 in floats."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np

TOLERANCE = 1e-4


def check_floats(expected, actual, where, least_scale):
    """Errors are relative to the tensor's largest number, as its small ones may be differences of large ones."""
    assert np.shape(actual) == np.shape(expected), where
    scale = np.max(np.abs(expected), initial=least_scale)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=False, err_msg=where)


def check(expected, actual, where):
    if isinstance(expected, (dict, h5py.Group)):
        assert set(actual) == set(expected), where
        for key in expected:
            check(expected[key], actual[key], f"{where}/{key}")
    elif isinstance(expected, h5py.Dataset) and expected.dtype.kind == "f":
        check_floats(expected[()], actual[()], where, 0.01)
    elif isinstance(expected, h5py.Dataset):
        np.testing.assert_array_equal(actual[()], expected[()], err_msg=where)
    elif isinstance(expected, list):
        for i, pair in enumerate(zip(expected, actual, strict=True)):
            check(*pair, f"{where}[{i}]")
    elif isinstance(expected, (int, float)):
        check_floats(expected, actual, where, 1.0)
    else:
        assert actual == expected, where


def read(path):
    content = h5py.File(path) if h5py.is_hdf5(path) else [json.loads(line) for line in Path(path).open()]
    assert len(content), f"{path} is empty"
    return content


for expected_path, actual_path in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    check(read(expected_path), read(actual_path), actual_path)
