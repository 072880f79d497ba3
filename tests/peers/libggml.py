"""ggml's own encoders and decoders, from the libggml of the running Python's environment.

Type names are ggml's, in lower case. Calls release the GIL, so threads run them in parallel.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType

PACKED_TYPES = [
    "q8_0",
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
    "iq4_nl",
    "iq4_xs",
]


class _Traits(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("block_elems", c_int64),
        ("interleave", c_int64),
        ("block_bytes", c_size_t),
    ]


_lib = ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libggml-base.so"))
_lib.ggml_get_type_traits.restype = ctypes.POINTER(_Traits)
_lib.ggml_quantize_chunk.restype = c_size_t
_lib.ggml_quantize_chunk.argtypes = [c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p]


def _find(type_name: str) -> tuple[int, _Traits]:
    type_id = int(GGMLQuantizationType[type_name.upper()])
    return type_id, _lib.ggml_get_type_traits(type_id).contents


def block_size(type_name: str) -> tuple[int, int]:
    """The elements and the bytes of one block."""
    traits = _find(type_name)[1]
    return traits.block_elems, traits.block_bytes


def encoder(
    type_name: str, out: np.ndarray, values: np.ndarray, importance: np.ndarray | None = None
) -> Callable[[], int]:
    """A call of ggml_quantize_chunk on contiguous f32 as one row. It keeps the arrays alive."""
    weights = None if importance is None else importance.ctypes
    arguments = (values.ctypes, out.ctypes, 0, 1, values.size, weights)
    return partial(_lib.ggml_quantize_chunk, _find(type_name)[0], *arguments)


def quantize(type_name: str, values: np.ndarray, importance: np.ndarray | None = None) -> bytes:
    """Some IQ types need an importance for each value."""
    elems, size = block_size(type_name)
    values = np.ascontiguousarray(values, np.float32)
    assert values.size % elems == 0
    if importance is not None:
        importance = np.ascontiguousarray(importance, np.float32)
        assert importance.size == values.size
    out = np.zeros(values.size // elems * size, np.uint8)
    encoder(type_name, out, values, importance)()
    return out.tobytes()


def row_decoder(type_name: str) -> Callable[[int, int, int], None]:
    """dequantize_row_*: it takes the address of the blocks, that of the output, and a count of elements."""
    symbol = f"dequantize_row_{_find(type_name)[1].name.decode()}"
    return ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)((symbol, _lib))


def dequantize(type_name: str, data: bytes) -> np.ndarray:
    traits = _find(type_name)[1]
    blocks = np.frombuffer(data, np.uint8)
    assert blocks.size % traits.block_bytes == 0
    out = np.empty(blocks.size // traits.block_bytes * traits.block_elems, np.float32)
    row_decoder(type_name)(blocks.ctypes.data, out.ctypes.data, out.size)
    return out
