"""Writes safetensors files with NumPy alone, for tests that need a particular shape or fault."""

import json
import math
import os
import struct

import numpy as np

KINDS = {"f": "F", "i": "I", "u": "U", "c": "C"}


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def save_safetensors(path, tensors, metadata=None):
    """A tensor is an array, or (safetensors dtype, array of its bits) for a dtype that NumPy lacks."""
    header, chunks, offset = {"__metadata__": metadata} if metadata else {}, [], 0
    for name, tensor in tensors.items():
        dtype, array = tensor if isinstance(tensor, tuple) else (None, tensor)
        dtype = dtype or (
            "BOOL" if array.dtype == bool else KINDS[array.dtype.kind] + str(8 * array.itemsize)
        )
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        chunks.append(array.tobytes())
        offset += array.nbytes
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(safetensors_bytes(header, b"".join(chunks)))
    return path


def save_shards(folder, shards, stem="model", index="model.safetensors.index.json"):
    """Each shard is a dict for save_safetensors."""
    weight_map = {}
    for number, tensors in enumerate(shards, 1):
        name = f"{stem}-{number:05}-of-{len(shards):05}.safetensors"
        save_safetensors(folder / name, tensors)
        weight_map |= dict.fromkeys(tensors, name)
    (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return folder


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def save_sparse(path, shapes):
    """bf16 zeros of any size, which take no room on the disk. The data is the end of the file."""
    header, offset = {}, 0
    for name, shape in shapes.items():
        size = 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    path.parent.mkdir(parents=True, exist_ok=True)
    os.truncate(path, path.write_bytes(safetensors_bytes(header)) + offset)
    return path
