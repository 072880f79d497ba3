"""Arrays of every NumPy type that is served, and what NumPy makes of them."""

import io

import numpy as np
from support.expected import describe

NUMERIC_TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8", "c16"]


def random_array(code, *shape, seed=0):
    dtype, rng = np.dtype(code), np.random.default_rng(seed)
    if dtype.kind in "iu":
        return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype).reshape(shape)
    real, imaginary = rng.standard_normal((2, *shape))
    return np.asarray({"b": real > 0, "c": real + 1j * imaginary, "f": real}[dtype.kind], dtype)


def little_endian_bytes(array):
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def describe_numpy(array, dtype=None, stored=None):
    """`dtype` and `stored` are the name and the bytes of a type that NumPy lacks."""
    kind = array.dtype.kind
    views = {"tensors": little_endian_bytes(array) if stored is None else stored}
    if kind != "c":
        with np.errstate(over="ignore", invalid="ignore"):
            single = array.astype("<f4")
            views |= {"f32": single.tobytes(), "f16": single.astype("<f2").tobytes()}
            views |= {"f64": array.astype("<f8").tobytes()}
    return describe(dtype or ("bool" if kind == "b" else f"{kind}{8 * array.itemsize}"), array.shape, views)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
