"""Seeded random recipes equal NumPy's result, for plain, sub-byte and block dtypes."""

import json
import math
import random

import numpy as np
import pytest
from support.checkpoints import safetensors_bytes
from support.gguf_files import Tensor, save_gguf
from support.program import mounted
from support.reading import read_every_way
from support.recipes import bf16_bytes, q8_0_bytes, save_recipe

PLAIN = {"f64": "f8", "f32": "f4", "f16": "f2", "i8": "i1", "i32": "i4", "i64": "i8"}
BLOCKS = {"q8_0": 32, "q4_0": 32, "q8_k": 256, "f4_e2m1": 2, "f6_e2m3": 4}
GGML_TYPES = {"f32": 0, "f16": 1, "f64": 28, "q4_0": 2, "q8_0": 8, "q8_k": 15}
SAFETENSORS_TYPES = {name: name.upper() for name in [*PLAIN, "f6_e2m3"]} | {"f4_e2m1": "F4"}


def random_blocks(rng, dtype, count):
    """The bytes of each block, and its values."""
    if dtype in PLAIN:
        wide = dtype[0] == "i"
        values = (rng.integers(-30000, 30000, count) if wide else rng.normal(size=count)).astype(PLAIN[dtype])
        return values.view("u1").reshape(count, values.itemsize), values
    if dtype[0] == "f":
        bits = int(dtype[1])
        codes, one = rng.integers(0, 1 << bits, (count, BLOCKS[dtype])), 1 << (bits - 3)
        exponent, mantissa = codes // one % 4, codes % one / one
        values = np.where(exponent, (1 + mantissa) * 2.0 ** (exponent - 1), mantissa)
        stream = (codes[..., None] >> np.arange(bits) & 1).reshape(count, -1)
        return np.packbits(stream, 1, "little"), (values * (1 - 2 * (codes >> bits - 1))).astype("f")
    scales = rng.normal(size=(count, 1)).astype("f4" if dtype == "q8_k" else "f2")
    data = rng.integers(0, 256, (count, {"q8_0": 32, "q4_0": 16, "q8_k": 288}[dtype]), "u1")
    codes = (
        np.hstack([data & 15, data >> 4]).astype("i1") - 8 if dtype == "q4_0" else data.view("i1")[:, :256]
    )
    return np.hstack([scales.view("u1"), data]), scales.astype("f") * codes


CONVERSIONS = {
    "f64": lambda values: values.astype("d").tobytes(),
    "f32": lambda values: values.astype("f").tobytes(),
    "f16": lambda values: values.astype("f").astype("f2").tobytes(),
    "bf16": bf16_bytes,
    "q8_0": q8_0_bytes,
}


class Pool:
    """All the tensors' elements in one array. A recipe is worked out on their places in it."""

    def __init__(self, rng, dtypes, shapes):
        self.dtype, self.places, self.blocks, values, total = {}, {}, {}, [], 0
        for number, shape in enumerate(shapes):
            for copy, dtype in enumerate([*dtypes, *dtypes]):
                name, block = f"group{number}.{copy}.w", BLOCKS.get(dtype, 1)
                if shape[-1] % block == 0:
                    self.blocks[name], decoded = random_blocks(rng, dtype, math.prod(shape) // block)
                    self.dtype[name] = dtype
                    self.places[name] = np.arange(total, total + decoded.size).reshape(shape)
                    values += [decoded.ravel(), np.zeros(-decoded.size % 256)]
                    total += decoded.size + -decoded.size % 256
        self.values = np.concatenate(values)

    def save(self, path, as_gguf):
        tensors = [(n, self.places[n].shape, self.dtype[n], b.tobytes()) for n, b in self.blocks.items()]
        if as_gguf:
            return save_gguf(path, (), [Tensor(n, s, GGML_TYPES[t], data) for n, s, t, data in tensors])
        header, end = {}, 0
        for name, shape, dtype, data in tensors:
            offsets = [end, end := end + len(data)]
            header[name] = {"dtype": SAFETENSORS_TYPES[dtype], "shape": shape, "data_offsets": offsets}
        path.write_bytes(safetensors_bytes(header, b"".join(tensor[-1] for tensor in tensors)))
        return path

    def stored_bytes(self, names, places):
        """None unless the places are whole blocks of one dtype."""
        block = BLOCKS.get(self.dtype[names[0]], 1)
        if len({self.dtype[name] for name in names}) > 1 or places.shape[-1] % block:
            return None
        runs = places.reshape(-1, block)
        if (runs != runs[:, :1] // block * block + np.arange(block)).any():
            return None
        table = np.zeros((len(self.values) // block, self.blocks[names[0]].shape[1]), "u1")
        for name in names:
            table[self.places[name].ravel()[::block] // block] = self.blocks[name]
        return table[runs[:, 0] // block].tobytes()


def random_range(rng, length):
    unit = rng.choice([u for u in (1, 2, 32, 256) if length % u == 0])
    start = rng.randrange(length // unit)
    return rng.choice([None, [start * unit, rng.randint(start + 1, length // unit) * unit]])


def random_factors(rng, count):
    dims = []
    for _ in range(rng.randrange(4)):
        dims.insert(0, rng.choice([d for d in (1, 2, 3, 4, 5, 7, 32, 64, 256) if count % d == 0]))
        count //= dims[0]
    return [rng.choice([count, -1]), *dims]


def rearranged(rng, segment, places):
    if rng.random() < 0.6:
        segment["slice"] = [random_range(rng, length) for length in places.shape[: rng.randint(1, 4)]]
        places = places[tuple(slice(*(bounds or [None])) for bounds in segment["slice"])]
    if rng.random() < 0.5:
        segment["reshape"] = random_factors(rng, places.size)
        places = places.reshape(segment["reshape"])
    if rng.random() < 0.6:
        segment["permute"] = rng.sample(range(places.ndim), places.ndim)
        places = places.transpose(segment["permute"])
    return places


def random_segment(rng, pool):
    """The segment, its shape and its bytes."""
    names = [rng.choice(list(pool.places))]
    segment, places = {"tensor": names[0]}, pool.places[names[0]]
    if rng.random() < 0.5:
        group = [name for name in pool.places if name.split(".")[0] == names[0].split(".")[0]]
        alike = [name for name in group if pool.dtype[name] == pool.dtype[names[0]]]
        names += rng.choices(rng.choice([group, alike]), k=rng.randrange(3))
        segment = {"concat": names, "axis": rng.randrange(places.ndim)}
        places = np.concatenate([pool.places[name] for name in names], segment["axis"])
    places = rearranged(rng, segment, places)
    stored = pool.stored_bytes(names, places)
    if stored and rng.random() < 0.5:
        return segment, places.shape, stored
    packs = places.shape[-1] % 32 == 0 and all(pool.dtype[name][0] != "i" for name in names)
    packs &= all(pool.dtype[name] != "q8_0" for name in names)  # whose whole blocks pass unchanged
    dtype = "q8_0" if packs and rng.random() < 0.5 else rng.choice(["f64", "f32", "f16", "bf16"])
    return segment | {"dtype": dtype}, places.shape, CONVERSIONS[dtype](pool.values[places])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_gguf", [False, True])
def test_random_recipes(tmp_path, as_gguf, seed):
    rng = random.Random(seed)
    shapes = [(512,), (6, 256), (3, 5, 64), (7, 12), (2, 3, 4, 32), (5, 3, 7), (4, 2, 512), (70, 768)]
    pool = Pool(np.random.default_rng(seed), GGML_TYPES if as_gguf else SAFETENSORS_TYPES, shapes)
    files = {f"{number}.bin": [random_segment(rng, pool) for _ in range(4)] for number in range(100)}
    recipe = save_recipe(tmp_path / "r", {name: [row[0] for row in rows] for name, rows in files.items()})
    with mounted(pool.save(tmp_path / "model", as_gguf), f"recipe={recipe}") as mount:
        for name, rows in files.items():
            data, end = read_every_way(mount / "recipes" / name), 0
            mapped = json.loads((mount / "recipes" / f"{name}.map.json").read_text())["segments"]
            for (segment, shape, expected), row in zip(rows, mapped, strict=True):
                assert (row["offset"], row["length"], row["shape"]) == (end, len(expected), list(shape))
                same = data[end : (end := end + len(expected))] == expected
                assert same, segment
            assert end == len(data)
