"""Usage: same.py EXPECTED ACTUAL... Every dataset of the first HDF5 file is in one of the others, to within 1e-5."""

import sys

import h5py
import numpy as np

expected, *actual = (h5py.File(path) for path in sys.argv[1:])


def compare(name, data):
    if isinstance(data, h5py.Dataset):
        holder = next(file for file in actual if name in file)
        assert holder[name].shape == data.shape, name
        np.testing.assert_allclose(holder[name], data, rtol=1e-5, atol=1e-5, err_msg=name)


expected.visititems(compare)
