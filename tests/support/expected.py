"""What a real reader makes of a checkpoint, as digests, and the check of a mount against them.

A fixture FILE has FILE.expected.json beside it, and tests/blackbox/test_fixtures.py finds it by that.
"""

import hashlib
import json

import numpy as np
from support.reading import read_every_way

# The width in bytes and the bits of infinity.
FLOAT_VIEWS = {
    "f32": (4, 0xFF << 23),
    "f16": (2, 0x1F << 10),
    "bf16": (2, 0xFF << 7),
    "f64": (8, 0x7FF << 52),
}
TORCH_DTYPES = {"float": "f", "bfloat": "bf", "int": "i", "uint": "u", "complex": "c", "bool": "bool"}


def digest(data, view):
    """All NaNs count as one: torch's own differ between its scalar and vector code."""
    if view in FLOAT_VIEWS:
        width, infinity = FLOAT_VIEWS[view]
        words = np.frombuffer(data, f"<u{width}").copy()
        all_ones = words.dtype.type(np.iinfo(words.dtype).max)
        words[words & (all_ones >> words.dtype.type(1)) > words.dtype.type(infinity)] = all_ones
        data = words.tobytes()
    return hashlib.sha256(data).hexdigest()[:16]


def describe(dtype, shape, views):
    """`views` maps a folder of the tree to the bytes that a real tool gives for it."""
    return {"dtype": dtype, "shape": list(shape)} | {view: digest(data, view) for view, data in views.items()}


def torch_bytes(tensor):
    import torch

    return (
        torch.empty(tensor.numel(), dtype=tensor.dtype)
        .copy_(tensor.detach().reshape(-1))
        .view(torch.uint8)
        .numpy()
        .tobytes()
    )


def float_views(tensor):
    single = tensor.float()
    views = {"f32": single, "f16": single.half(), "bf16": single.bfloat16(), "f64": tensor.double()}
    return {view: torch_bytes(values) for view, values in views.items()}


def describe_torch(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    family = name.split("_")[0].rstrip("0123456789")
    dtype = TORCH_DTYPES[family] + name[len(family) :].removesuffix("fn").removesuffix("fnu")
    views = {} if tensor.is_complex() else float_views(tensor)
    return describe(dtype, tensor.shape, {"tensors": torch_bytes(tensor)} | views)


def save_expected(checkpoint, described, options=()):
    """`described` maps each tensor's name to its description."""
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(tensor)}" for name, tensor in described.items())
    text = f'{{"options": {json.dumps(list(options))}, "tensors": {{\n{rows}\n}}}}\n'
    checkpoint.with_name(checkpoint.name + ".expected.json").write_text(text)


def assert_mount_matches(mount, described, read=read_every_way):
    listed = {tensor["name"]: tensor for tensor in mount.index()["tensors"]}
    assert listed.keys() == described.keys()
    for name, expected in described.items():
        tensor = listed[name]
        views = {view: read(mount / view / tensor["path"]) for view in expected.keys() - {"dtype", "shape"}}
        assert describe(tensor["dtype"], tensor["shape"], views) == expected, name
        assert tensor["bytes"] == (mount / "tensors" / tensor["path"]).stat().st_size
