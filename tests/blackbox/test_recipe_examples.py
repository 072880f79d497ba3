"""The recipes in tests/fixtures/recipes/, which the docs show and the fuzzer starts from."""

import json
import struct

import numpy as np
import pytest
from support.program import FIXTURES, ROOT, mounted
from support.reading import read_every_way
from support.recipes import bf16_bytes, q8_0_bytes

MODEL = FIXTURES / "safetensors" / "llama"


def read_weights():
    """As f32, by the part of each name before ".weight"."""
    weights = {}
    for shard in MODEL.glob("*.safetensors"):
        data = shard.read_bytes()
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, info in json.loads(data[8:start]).items():
            if "shape" in info:
                bits = np.frombuffer(data[start:][slice(*info["data_offsets"])], "u2").astype("u4") << 16
                weights[name.split(".")[-2]] = bits.view("f").reshape(info["shape"])
    return weights


def padded(data, alignment):
    return data + bytes(-len(data) % alignment)


def shard(w):
    rows = [np.vsplit(w[name], 2) for name in ("gate_proj", "up_proj")]
    halves = zip(*rows, np.hsplit(w["down_proj"], 2), strict=True)
    return {f"rank{rank}.bin": b"".join(map(bf16_bytes, parts)) for rank, parts in enumerate(halves)}


def fused(w):
    return {"kv.q8_0": q8_0_bytes(np.vstack([w["k_proj"], w["v_proj"]]))}


def blob(w):
    parts = [np.pad(w["embed_tokens"], [(0, 8), (0, 0)]).astype("f2")]
    parts += [w["input_layernorm"], w["post_attention_layernorm"], w["norm"]]
    parts += [w["lm_head"].reshape(-1, 4, 32).swapaxes(1, 2).astype("f2")]
    header = padded(b"BLOB" + struct.pack("<IIf", 24, 32, 1e-6), 64)
    return {"model.blob": padded(header + b"".join(part.tobytes() for part in parts), 4096)}


def every_key(w):
    literals = struct.pack("<bbQ??4f", -128, 127, 2**64 - 1, True, False, 1, -2, 3, 0) + b"\x38\xfc\x77\x77"
    corner = np.hstack([w["o_proj"], w["down_proj"]])[1:5, 16:80].reshape(2, 2, -1).transpose(2, 0, 1)
    blocks = q8_0_bytes(np.vstack([w["gate_proj"], w["up_proj"]]))
    return {"empty": b"", "mixed": padded(literals, 7) + corner.astype("d").tobytes() + blocks}


@pytest.mark.parametrize("example", [shard, fused, blob, every_key])
def test_example(example):
    expected = example(read_weights())
    with mounted(MODEL, f"recipe={FIXTURES / 'recipes' / example.__name__}.json") as mount:
        files = [path for path in (mount / "recipes").iterdir() if not path.name.endswith(".map.json")]
        assert {path.name: read_every_way(path) for path in files} == expected


@pytest.mark.parametrize("name", ["shard", "fused", "blob"])
def test_the_docs_show_the_example(name):
    assert (FIXTURES / "recipes" / f"{name}.json").read_text() in (ROOT / "docs" / "recipes.md").read_text()
