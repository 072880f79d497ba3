"""Recipes over a Llama of 527 million bf16 weights, first read.

Each recipe file is timed against the plain view of the same tensors in the same dtype. Under cache=auto the
two differ in transport too: a reader's first file goes through the page cache, and only its later ones bypass
it. The torch script maps the shards and writes one tensor at a time; see bench_models.py for the export.
"""

import filecmp
import json
import struct
from functools import partial
from pathlib import Path

import torch
from bench_models import compare_export, load_shards, write_llama
from harness import Bench, read_files, through_mount
from support.recipes import LLAMA_LAYER, save_recipe


def write_llama2c(model: Path, path: Path) -> None:
    config, weights = json.loads((model / "config.json").read_text()), load_shards(model)
    layers, heads, kv_heads, context = (
        config[key]
        for key in (
            "num_hidden_layers",
            "num_attention_heads",
            "num_key_value_heads",
            "max_position_embeddings",
        )
    )
    vocabulary, width = weights["lm_head.weight"].shape
    ffn_width = len(weights["model.layers.0.mlp.up_proj.weight"])
    weights["skipped.weight"] = torch.zeros(context * width // heads)
    in_layers = [f"model.layers.{i}.{kind}" for kind in LLAMA_LAYER for i in range(layers)]
    with path.open("wb") as file:
        file.write(struct.pack("7i", width, ffn_width, layers, heads, kv_heads, -vocabulary, context))
        for name in ["model.embed_tokens", *in_layers, "model.norm", "skipped", "lm_head"]:
            weight = weights[f"{name}.weight"]
            if name.endswith(("q_proj", "k_proj")):
                weight = weight.view(-1, 2, width // heads // 2, width).transpose(1, 2).contiguous()
            file.write(weight.float().numpy().data)


def compare_reading(bench: Bench, model: Path, work: str, file: str, view: str, cache: str = "never") -> None:
    options = f"recipe=llama2c,recipe={model / 'recipe.json'},cache={cache}"
    ours = through_mount(model, lambda root: read_files([root / "recipes" / file]), options)
    plain = through_mount(model, lambda root: read_files(sorted(root.glob(view))), options)
    bench.compare(f"read {work}, cache={cache}", ours, {f"`{view}`": (plain, 0.8)}, rounds=3)


def run(bench: Bench) -> None:
    model = bench.scratch / "model"
    write_llama(bench, model, torch.bfloat16)
    files = {
        "stored": [{"tensor": "*"}],
        "f32": [{"values": [1], "dtype": "u8"}, {"tensor": "*", "dtype": "f32"}],
        "q8_0": [{"concat": ["*.gate_proj.weight"], "dtype": "q8_0"}],
    }
    save_recipe(model / "recipe.json", files)
    compare_reading(bench, model, "every tensor as stored", "stored", "tensors/*")
    compare_reading(bench, model, "every tensor as f32, at odd offsets", "f32", "f32/*")
    compare_reading(bench, model, "a concat as q8_0", "q8_0", "packed/q8_0/*.gate_proj.weight")
    for cache in "never", "always", "auto":
        compare_reading(bench, model, "llama2c.bin", "llama2c.bin", "f32/*", cache)
    compare_export(
        bench,
        "export llama2c.bin",
        ["-o", "recipe=llama2c", model, "recipes/llama2c.bin"],
        ("torch script", partial(write_llama2c, model)),
        partial(filecmp.cmp, shallow=False),
    )
