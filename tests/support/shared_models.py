"""The checkpoints that every server is tested with."""

import os

import numpy as np
from support.checkpoints import normal, save_safetensors, save_shards
from support.sandbox import OWNER

AWKWARD_NAMES = (
    "Case",
    "case",
    "a b",
    "x:y/z*?",
    "権重.é",
    "aux",
    "nul.weight",
    "-$#%41&'",
    "dot.",
    "n" * 300,
)
CROWD = 100_000


def sharded_model(folder):
    """Has fused layers, rows that pack, and files of no bytes and of several requests."""
    layers = {f"attn.{part}_proj.weight": normal(4, 256, seed=i) for i, part in enumerate("qkv")}
    awkward = {name: normal(3, seed=i) for i, name in enumerate(AWKWARD_NAMES)}
    sizes = {"large": normal(300_001, dtype=np.float16), "empty": normal(0, 4), "scalar": np.array(7)}
    return save_shards(folder, [layers, awkward, sizes])


def crowded_model(path):
    return save_safetensors(path, dict.fromkeys(crowd_names(), normal(1)))


def crowd_names():
    return [f"t{i}" for i in range(CROWD)]


def twin_models(folder):
    """Two files with the same header, size and time, and the bytes of each one's f32/w."""
    weights = [normal(64, 32, seed=seed) for seed in (1, 2)]
    paths = [save_safetensors(folder / f"{i}/model.safetensors", {"w": w}) for i, w in enumerate(weights)]
    for path in paths:
        os.utime(path, (1_700_000_000, 1_700_000_000))
    return paths, [weight.tobytes() for weight in weights]


def make_private(path):
    os.chown(path, OWNER.pw_uid, OWNER.pw_gid)
    path.chmod(0o600)
    return path
