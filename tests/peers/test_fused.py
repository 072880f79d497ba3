"""fused/ against torch.cat and libggml, on real models."""

import gguf
import libggml
import llama_cpp
import numpy as np
import pytest
import torch
import transformers
from distributions import sample
from published import LLAMA, model_folder
from safetensors.torch import load_file
from support.expected import torch_bytes
from support.program import mounted

QKV = ("q_proj", "k_proj", "v_proj")
# For each model: its fused layers with their parts, and how many weights and biases that makes.
MODELS = {
    LLAMA: (
        {"qkv_proj": QKV, "gate_up_proj": ("gate_proj", "up_proj")},
        60,
        0,
    ),
    "google-bert/bert-base-uncased": ({"query_key_value": ("query", "key", "value")}, 12, 12),
    "openai/whisper-tiny": ({"qkv_proj": QKV}, 12, 0),
}


def concatenations(tensors, layers):
    joined = {}
    for fused, parts in layers.items():
        for first in (name for name in tensors if f".{parts[0]}." in name):
            names = [first.replace(f".{parts[0]}.", f".{part}.") for part in parts]
            if all(name in tensors for name in names):
                joined[first.replace(f".{parts[0]}.", f".{fused}.")] = torch.cat([tensors[n] for n in names])
    return joined


def assert_packed(mount, name, values):
    for kind in libggml.PACKED_TYPES:
        path = mount / "fused/packed" / kind / name
        assert path.exists() == (values.shape[-1] % libggml.block_size(kind)[0] == 0)
        same = not path.exists() or path.read_bytes() == libggml.quantize(kind, values)
        assert same, path


@pytest.mark.parametrize("model", MODELS)
def test_a_real_model(model, tmp_path):
    layers, weight_count, bias_count = MODELS[model]
    path = model_folder(model, tmp_path) / "model.safetensors"
    expected = concatenations(load_file(path), layers)
    weights = [name for name in expected if name.endswith(".weight")]
    assert (len(weights), len(expected) - len(weights)) == (weight_count, bias_count)
    with mounted(path) as mount:
        shapes = {row["name"]: tuple(row["shape"]) for row in mount.index("fused")["tensors"]}
        assert shapes == {name: tensor.shape for name, tensor in expected.items()}
        for name, tensor in expected.items():
            for view, values in {"tensors": tensor, "f32": tensor.float()}.items():
                same = (mount / "fused" / view / name).read_bytes() == torch_bytes(values)
                assert same, (view, name)
        for name in (weights[0], weights[-1]):
            assert_packed(mount, name, expected[name].float().numpy())


def test_the_fused_layer_computes_what_its_parts_do(tmp_path):
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=1,
        num_attention_heads=8,
        num_key_value_heads=2,
        vocab_size=32,
    )
    model = transformers.LlamaModel(config)
    model.save_pretrained(tmp_path, max_shard_size="8KB")
    x = torch.randn(5, 64)
    with mounted(tmp_path) as mount:
        row = next(row for row in mount.index("fused")["tensors"] if "qkv_proj" in row["name"])
        weight = np.fromfile(mount / "fused/f32" / row["path"], np.float32).reshape(row["shape"])
    outputs = x @ torch.from_numpy(weight).T
    assert len(row["parts"]) == 3
    for part in row["parts"]:
        layer = model.get_submodule(part["name"].removesuffix(".weight"))
        torch.testing.assert_close(outputs[:, slice(*part["rows"])], layer(x))


def test_a_gguf_whose_q_k_and_v_types_differ(tmp_path):
    """A part that already has the type keeps its blocks; the others are encoded from their f32."""
    parts = {"q": ("q4_k", 24), "k": ("q8_0", 5), "v": ("q6_k", 5)}
    writer, stored = gguf.GGUFWriter(tmp_path / "model.gguf", "llama"), {}
    for seed, (part, (kind, rows)) in enumerate(parts.items()):
        stored[kind] = libggml.quantize(kind, sample("normal", rows * 512, seed))
        blocks = np.frombuffer(stored[kind], np.uint8).reshape(rows, -1)
        writer.add_tensor(
            f"blk.0.attn_{part}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType[kind.upper()]
        )
    llama_cpp.finish(writer)
    values = {kind: libggml.dequantize(kind, blocks) for kind, blocks in stored.items()}
    name = "blk.0.attn_qkv.weight"
    with mounted(tmp_path / "model.gguf") as mount:
        assert not (mount / "fused/tensors" / name).exists()
        assert (mount / "fused/f32" / name).read_bytes() == np.concatenate(list(values.values())).tobytes()
        for kind in libggml.PACKED_TYPES:
            expected = [stored[own] if own == kind else libggml.quantize(kind, values[own]) for own in stored]
            assert (mount / "fused/packed" / kind / name).read_bytes() == b"".join(expected), kind
