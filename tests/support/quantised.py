"""The fixtures of the quantisation schemes, taken apart so that a test can change them."""

import json
import struct

import numpy as np
from support.checkpoints import save_shards
from support.expected import digest
from support.program import FIXTURES

FOLDER = FIXTURES / "quantised"
# Each variant's weight as its library decodes it: name, shape and a digest of the f32.
WEIGHTS = json.loads((FOLDER / "weights.json").read_text())


def parts_of(variant):
    """As save_safetensors takes them, with the codes first."""
    data = (FOLDER / variant / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    parts = {}
    for name, row in json.loads(data[8:start]).items():
        first, end = row["data_offsets"]
        width = (end - first) // int(np.prod(row["shape"]))
        bits = np.frombuffer(data[start + first : start + end], f"<u{width}")
        parts[name] = (row["dtype"], bits.reshape(row["shape"]))
    return dict(sorted(parts.items(), key=lambda part: -part[1][1].nbytes))


def settings_of(variant):
    return json.loads((FOLDER / variant / "config.json").read_text())["quantization_config"]


def save_quantised(folder, settings, *shards):
    save_shards(folder, shards)
    if settings:
        (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return folder


def is_weight_of(variant, data):
    """Adding 0 makes -0 into 0, on which the libraries do not agree."""
    return (
        digest((np.frombuffer(data, np.float32) + np.float32(0)).tobytes(), "f32") == WEIGHTS[variant]["f32"]
    )
