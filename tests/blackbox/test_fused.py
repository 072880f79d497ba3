"""fused/: which layers are joined, under what names, and with what bytes."""

import json
import os

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors, save_shards
from support.program import FIXTURES, index_of, mounted, output, refusal
from support.reading import read_every_way


def layers(prefix, suffix="weight", dtype=np.float32, **shapes):
    return {
        f"{prefix}{layer}.{suffix}": normal(*shape, seed=sum(layer.encode()), dtype=dtype)
        for layer, shape in shapes.items()
    }


def save(folder, tensors):
    return save_safetensors(folder / "model.safetensors", tensors)


def fused_index(path, *options):
    return {
        row["name"]: row for row in json.loads(output("cat", path, "fused/index.json", *options))["tensors"]
    }


def joined(tensors, dtype=np.float32, axis=0):
    return np.concatenate([tensor.astype(dtype) for tensor in tensors.values()], axis).tobytes()


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ("q_proj k_proj v_proj", "qkv_proj"),
        ("wq wk wv", "wqkv"),
        ("query key value", "query_key_value"),
        ("to_q to_k to_v", "to_qkv"),
        ("attn_q attn_k attn_v", "attn_qkv"),
        ("q k v", "qkv"),
        ("gate_proj up_proj", "gate_up_proj"),
        ("w1 w3", "w13"),
        ("ffn_gate ffn_up", "ffn_gate_up"),
    ],
)
@pytest.mark.parametrize("prefix", ["", "layers.0.", "unet/"])
def test_spellings(tmp_path, prefix, parts, name):
    tensors = layers(prefix, **dict.fromkeys(parts.split(), (2, 3)))
    path = save(tmp_path, dict(reversed(tensors.items())))
    index = fused_index(path)
    assert list(index) == [f"{prefix}{name}.weight"]
    assert output("cat", path, "fused/f32/" + index[f"{prefix}{name}.weight"]["path"]) == joined(tensors)


def test_grouped_kv_with_biases_across_shards(tmp_path):
    weights = layers("a.", q_proj=(320, 256), k_proj=(32, 256), v_proj=(32, 256), dtype=np.float16)
    biases = layers("a.", "bias", q_proj=(320,), k_proj=(32,), v_proj=(32,))
    path = save_shards(tmp_path, [{name: tensor} for name, tensor in weights.items()] + [biases])
    index = fused_index(path)
    assert (index["a.qkv_proj.weight"]["shape"], index["a.qkv_proj.bias"]["shape"]) == ([384, 256], [384])
    assert index["a.qkv_proj.weight"]["parts"] == [
        {"name": "a.q_proj.weight", "rows": [0, 320]},
        {"name": "a.k_proj.weight", "rows": [320, 352]},
        {"name": "a.v_proj.weight", "rows": [352, 384]},
    ]
    with mounted(path, "cache=never") as mount:
        assert read_every_way(mount / "fused/f32/a.qkv_proj.bias") == joined(biases)
        assert read_every_way(mount / "fused/f32/a.qkv_proj.weight") == joined(weights)
        packed = [f"packed/{name}" for name in os.listdir(mount / "packed")]
        for view in ("tensors", "f16", "bf16", "f64", *packed):
            parts = b"".join((mount / view / name).read_bytes() for name in weights)
            assert read_every_way(mount / "fused" / view / "a.qkv_proj.weight") == parts
        assert os.listdir(mount / "fused/packed/q8_0") == ["a.qkv_proj.weight"]
    assert "fused/f32/" in refusal("cat", path, "fused/packed/q8_0/a.qkv_proj.bias")


@pytest.mark.parametrize("odd_one", [{}, {"k": (3,)}, {"k": (2, 1)}])
def test_biases_are_joined_only_if_every_part_has_its_own(tmp_path, odd_one):
    tensors = layers("", q=(2, 4), k=(2, 4), v=(2, 4)) | layers("", "bias", q=(2,), v=(2,), **odd_one)
    assert list(fused_index(save(tmp_path, tensors))) == ["qkv.weight"]


def test_parts_of_different_dtypes_are_only_in_the_converted_views(tmp_path):
    tensors = layers("", gate_proj=(2, 32), dtype=np.float16) | layers("", up_proj=(3, 32))
    tensors["up_proj.weight"] = tensors["up_proj.weight"].astype(np.float64) / 3
    path = save(tmp_path, tensors)
    with mounted(path) as mount:
        assert not (mount / "fused/tensors/gate_up_proj.weight").exists()
        for view, dtype in {"f32": np.float32, "f64": np.float64}.items():
            assert read_every_way(mount / "fused" / view / "gate_up_proj.weight") == joined(tensors, dtype)
    assert "different dtypes" in refusal("cat", path, "fused/tensors/gate_up_proj.weight")


def test_decoded_weights_are_joined_in_place_of_their_codes(tmp_path):
    one_and_minus_two = ("F8_E4M3", np.array([[0x38, 0xC0]], np.uint8))
    tensors = dict.fromkeys(("gate_proj.weight", "up_proj.weight"), one_and_minus_two)
    tensors |= {"gate_proj.weight_scale": np.float32([3]), "up_proj.weight_scale": np.float32([5])}
    save(tmp_path, tensors)
    (tmp_path / "config.json").write_text('{"quantization_config": {"quant_method": "fp8"}}')
    assert output("cat", tmp_path, "fused/f32/gate_up_proj.weight") == np.float32([3, -6, 5, -10]).tobytes()
    assert "decoded" in refusal("cat", tmp_path, "fused/tensors/gate_up_proj.weight")


def test_cross_attention_joins_keys_and_values(tmp_path):
    weights, biases = layers("x.", to_k=(4, 6), to_v=(4, 6)), layers("x.", "bias", to_k=(4,), to_v=(4,))
    path = save(tmp_path, layers("x.", to_q=(4, 4)) | weights | biases)
    assert list(fused_index(path)) == ["x.to_kv.weight", "x.to_kv.bias"]
    assert output("cat", path, "fused/f32/x.to_kv.weight") == joined(weights)
    assert output("cat", path, "fused/f32/x.to_kv.bias") == joined(biases)


def test_experts_are_joined_one_by_one(tmp_path):
    experts = [layers(f"experts.{n}.", w1=(n + 1, 4), w3=(n + 1, 4)) for n in range(12)]
    path = save(tmp_path, {name: tensor for expert in experts for name, tensor in expert.items()})
    files = [f"fused/f32/experts.{n}.w13.weight" for n in range(12)]
    assert output("cat", path, *files) == b"".join(map(joined, experts))


def test_stacked_experts_are_joined_along_their_outputs(tmp_path):
    weights = layers("", ffn_gate_exps=(3, 5, 32), ffn_up_exps=(3, 5, 32))
    biases = layers("", "bias", ffn_gate_exps=(3, 5), ffn_up_exps=(3, 5))
    path = save(tmp_path, weights | biases)
    row = fused_index(path)["ffn_gate_up_exps.weight"]
    assert (row["shape"], [part["rows"] for part in row["parts"]]) == ([3, 10, 32], [[0, 5], [5, 10]])
    assert output("cat", path, "fused/f32/ffn_gate_up_exps.weight") == joined(weights, axis=1)
    assert output("cat", path, "fused/f32/ffn_gate_up_exps.bias") == joined(biases, axis=1)


@pytest.mark.parametrize("prefix", ["mlp.experts.", "moe.", "mlp.switch_mlp."])
def test_stacked_experts_are_known_by_their_names(tmp_path, prefix):
    weights = layers(prefix, gate_proj=(3, 5, 4), up_proj=(3, 5, 4))
    path = save(tmp_path, weights)
    assert output("cat", path, f"fused/f32/{prefix}gate_up_proj.weight") == joined(weights, axis=1)


NOT_FUSED = {
    "three widths": layers("", q=(2, 3), k=(2, 4), v=(2, 5)),
    "two widths": layers("", gate_proj=(2, 3), up_proj=(2, 4)),
    "no query, as in RWKV": layers("", key=(2, 4), value=(2, 4)),
    "no value": layers("", q_proj=(2, 4), k_proj=(2, 4)),
    "convolutions": layers("", q=(2, 2, 1), k=(2, 2, 1), v=(2, 2, 1)),
    "gated convolutions": layers("ffn.", w1=(8, 4, 3), w3=(8, 4, 3)),
    "vectors": layers("", w1=(4,), w3=(4,)),
    "scalars": layers("", w1=(), w3=()),
    "other expert counts": layers("experts.", w1=(2, 2, 4), w3=(3, 2, 4)),
    "integers": layers("", w1=(2, 4), w3=(2, 4), dtype=np.int8),
    "ends of longer names": layers("my_", w1=(2, 4), w3=(2, 4)),
    "past the name limit": layers("x" * 4086 + ".", w1=(2, 4), w3=(2, 4)),
    "past the size limit": {name: np.empty((2**48, 0), np.float32) for name in ("w1.weight", "w3.weight")},
}


@pytest.mark.parametrize("case", NOT_FUSED)
def test_layers_that_do_not_fit_are_served_unfused(tmp_path, case):
    path = save(tmp_path, NOT_FUSED[case])
    assert len(index_of(path)["tensors"]) == len(NOT_FUSED[case])
    assert "no linear layers" in refusal("cat", path, "fused/index.json")


def test_a_real_llama_under_a_key():
    index = fused_index(FIXTURES / "safetensors" / "llama", "-o", "key=model.layers.0")
    assert index.keys() == {"self_attn.qkv_proj.weight", "mlp.gate_up_proj.weight"}
