"""ckptfs's kernels in this process, at the best SIMD level, so that they can be timed without a mount."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from ctypes import c_bool, c_int, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
TARGET = "src/convert/libkernels.so"
SIMD_AVX512 = 3

subprocess.run(["ninja", "--quiet", "-C", BUILD, TARGET], stdout=subprocess.DEVNULL, check=True)
_lib = ctypes.CDLL(str(BUILD / TARGET))
_lib.dtype_from_name.restype = _lib.convert.restype = c_bool
_lib.convert.argtypes = [c_int, c_void_p, c_int, c_void_p, c_size_t]
_lib.kernels_select(SIMD_AVX512)


def _dtype(name: str) -> int:
    dtype = c_int()
    if not _lib.dtype_from_name(name.encode(), ctypes.byref(dtype)):
        raise ValueError(f"no dtype is called {name}")
    return dtype.value


def converter(to: str, dst: np.ndarray, source: str, src: np.ndarray, elems: int) -> Callable[[], bool]:
    """A call that converts `src` into `dst` on one thread. The caller keeps both arrays alive."""
    return partial(_lib.convert, _dtype(to), dst.ctypes.data, _dtype(source), src.ctypes.data, elems)
