"""-o recipe=llama2c and -o recipe=llmc, against layouts built in NumPy."""

import json

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors
from support.program import mounted, output, refusal
from support.reading import read_every_way
from support.recipes import gpt2, llama, llama2c_bytes, llmc_bytes, with_llama2c_names


def save_model(folder, config, weights, prefix="", config_name="config.json"):
    save_safetensors(folder / "model.safetensors", {prefix + name: w for name, w in weights.items()})
    (folder / config_name).write_text(json.dumps(config))
    return folder


def llama2c_of(checkpoint):
    return output("cat", checkpoint, "recipes/llama2c.bin", "-o", "recipe=llama2c")


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize(("kv_heads", "tied"), [(4, True), (2, False), (1, True)])
def test_llama2c_from_hugging_face(tmp_path, kv_heads, tied, prefix):
    config, weights = llama(kv_heads=kv_heads, tied=tied)
    weights = {name: w.astype(np.float16) for name, w in weights.items()}
    config |= {"rope_scaling": None, "rope_parameters": {"rope_theta": 1e4, "rope_type": "default"}}
    save_model(
        tmp_path, config, weights | {"model.layers.0.self_attn.rotary_emb.inv_freq": normal(4)}, prefix
    )
    with mounted(tmp_path, "recipe=llama2c") as mount:
        assert read_every_way(mount / "recipes/llama2c.bin") == llama2c_bytes(config, weights)
        rows = json.loads((mount / "recipes/llama2c.bin.map.json").read_text())["segments"]
    assert {row["name"]: tuple(row["shape"]) for row in rows if "name" in row} == {
        prefix + name: w.shape for name, w in weights.items()
    }


def test_llama2c_keeps_a_stored_head_that_the_config_calls_tied(tmp_path):
    config, weights = llama()
    save_model(tmp_path, config | {"tie_word_embeddings": True}, weights)
    assert llama2c_of(tmp_path) == llama2c_bytes(config, weights)


def test_llama2c_stays_within_a_sliding_window(tmp_path):
    config, weights = llama()
    save_model(tmp_path, config | {"model_type": "mistral", "sliding_window": 8.0}, weights)
    assert llama2c_of(tmp_path) == llama2c_bytes(config | {"max_position_embeddings": 8}, weights)


def test_llama2c_from_metas_names(tmp_path):
    config, weights = llama()
    params = {"dim": 32, "n_layers": 11, "n_heads": 4, "n_kv_heads": 2, "vocab_size": -1}
    save_model(tmp_path, params, with_llama2c_names(config, weights), config_name="params.json")
    assert llama2c_of(tmp_path) == llama2c_bytes(config | {"max_position_embeddings": 2048}, weights)


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_llmc(tmp_path, prefix):
    config, weights = gpt2()
    named = {prefix + name: w for name, w in (weights | {"h.0.attn.bias": normal(1, 1, 7, 7)}).items()}
    save_model(tmp_path, config, named | ({"lm_head.weight": weights["wte.weight"]} if prefix else {}))
    with mounted(tmp_path, "recipe=llmc") as mount:
        for dtype in "f32", "bf16":
            assert read_every_way(mount / f"recipes/llmc-{dtype}.bin") == llmc_bytes(config, weights, dtype)


Q = "model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("preset", "settings", "changes", "cause"),
    [
        ("llama2c", {"rope_theta": 5e5}, {}, "rope_theta 500000.0, and the program runs only 10000"),
        ("llama2c", {"rope_parameters": {"rope_theta": 1e5}}, {}, "rope_theta 100000"),
        ("llama2c", {"rope_scaling": {"type": "linear"}}, {}, '"linear"'),
        ("llama2c", {"rope_scaling": {"rope_type": "llama3"}}, {}, '"llama3"'),
        ("llama2c", {"rms_norm_eps": 1e-6}, {}, "rms_norm_eps 1e-6"),
        ("llama2c", {"hidden_act": "gelu"}, {}, "hidden_act"),
        ("llama2c", {"model_type": "gemma"}, {}, '"gemma"'),
        ("llama2c", {"head_dim": 16}, {}, "heads of size 16"),
        ("llama2c", {"num_key_value_heads": 3}, {}, "3 KV heads"),
        ("llama2c", {"num_key_value_heads": 4}, {}, "is [16,32], and the program reads [32,32]"),
        ("llama2c", {"num_hidden_layers": 10}, {}, "no place for tensor 'model.layers.10."),
        ("llama2c", {"num_hidden_layers": 12}, {}, "no tensor is named 'model.layers.11."),
        ("llama2c", {"hidden_size": "wide"}, {}, 'needs "hidden_size"'),
        ("llama2c", {"max_position_embeddings": 2**30}, {}, "KV cache"),
        ("llama2c", {}, {f"{Q}.bias": normal(32)}, "q_proj.bias"),
        ("llama2c", {}, {f"{Q}.weight": np.zeros((32, 32), "i2")}, "q_proj.weight"),
        ("llama2c", {}, {"lm_head.weight": None}, "no tensor is named 'lm_head.weight'"),
        ("llama2c", {}, {"model.embed_tokens.weight": None}, "no Llama"),
        ("llama2c", {}, {"ema.embed_tokens.weight": normal(2)}, "choose with key="),
        ("llmc", {"activation_function": "relu"}, {}, '"relu"'),
        ("llmc", {"layer_norm_epsilon": 1e-12}, {}, "layer_norm_epsilon"),
        ("llmc", {"scale_attn_by_inverse_layer_idx": True}, {}, "scale_attn_by_inverse_layer_idx"),
        ("llmc", {"tie_word_embeddings": False}, {}, "tie_word_embeddings"),
        ("llmc", {}, {"lm_head.weight": normal(131, 12, seed=99)}, "differs from 'wte.weight'"),
        ("llmc", {"n_head": 5}, {}, "5 heads"),
        ("llmc", {}, {"h.3.mlp.c_fc.weight": normal(12, 24)}, "is [12,24], and the program reads [12,48]"),
        ("llmc", {}, {"h.0.crossattention.c_attn.weight": normal(2)}, "crossattention"),
        ("llmc", {}, {"wte.weight": None}, "no GPT-2"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(tmp_path, preset, settings, changes, cause):
    config, weights = llama() if preset == "llama2c" else gpt2()
    save_model(tmp_path, config | settings, {k: w for k, w in (weights | changes).items() if w is not None})
    message = refusal("ls", tmp_path, "-o", f"recipe={preset}")
    assert cause in message
    assert f"recipe={preset}" in message


def test_a_preset_needs_the_config(tmp_path):
    save_model(tmp_path, *gpt2(), config_name="other.json")
    assert "put its config.json beside" in refusal("ls", tmp_path, "-o", "recipe=llmc")
