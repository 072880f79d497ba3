"""Small models that reach each of llama-quantize's rules. It checks keys and names, but not shapes."""

import hashlib
import math

import numpy as np
from support.gguf_files import ARRAY, F32, STRING, U32, save_gguf, tensor

FLOAT_TYPES = ["f32", "f16", "bf16"]
TYPES = [
    *FLOAT_TYPES,
    *["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k"],
]
ATTENTION = ["attn_q", "attn_k", "attn_v", "attn_output"]
DENSE = [*ATTENTION, "ffn_gate", "ffn_up", "ffn_down"]
EXPERTS = [*ATTENTION, "ffn_gate_inp", "ffn_up_exps", "ffn_down_exps", "ffn_down_shexp"]
FUSED = ["attn_qkv", "attn_output", "ffn_up", "ffn_down"]
UNUSUAL = [
    "attn_kv_b",
    "attn_q_norm",
    "attn_rel_b",
    "altup_proj",
    "laurel_l",
    "per_layer_model_proj",
    "ssm_conv1d_q",
    "shortconv.conv",
    "time_mix_first",
    "time_mix_w0",
    "time_mix_w1",
    "time_mix_w2",
    "time_mix_v0",
    "time_mix_v1",
    "time_mix_v2",
    "time_mix_a0",
    "time_mix_a1",
    "time_mix_a2",
    "time_mix_g1",
    "time_mix_g2",
    "time_mix_decay_w1",
    "time_mix_decay_w2",
    "time_mix_lerp_fused",
    "time_mix_key",
    "time_mix_w10",
    "position_embd",
    "rel_pos_h",
    "patch_embd",
    "patch_merger",
    "sam.pos_embd",
    "sam.neck.0",
    "sam.net_2",
    "conv1d",
    "conv.dw",
]


def weights(name, shape, dtype):
    """From a hash, as NumPy's random numbers may change between its versions."""
    noise = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * math.prod(shape)), "<i2")
    return tensor(name, (noise / 2**19).astype(dtype).reshape(shape))


def model_keys(architecture, layers, experts=0, kv_heads=2):
    sizes = {"block_count": layers, "context_length": 64, "embedding_length": 256, "feed_forward_length": 256}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": kv_heads}
    sizes |= {"expert_count": experts, "expert_used_count": 2} if experts else {}
    return [
        ("general.architecture", STRING, architecture),
        ("general.file_type", U32, 1),
        *((f"{architecture}.{name}", U32, size) for name, size in sizes.items()),
        *((f"{architecture}.attention.layer_norm{kind}_epsilon", F32, 1e-5) for kind in ("", "_rms")),
        ("tokenizer.ggml.tokens", ARRAY, (STRING, ["a", "caf\u00e9"])),
    ]


def model_tensors(layers, matrices, row=256, top=("token_embd", "output"), dtype="f2"):
    """The layers come last to first, which is not the order of the output."""
    tensors = [weights(f"{name}.weight", (2, row), dtype) for name in top]
    for layer in reversed(range(layers)):
        tensors.append(weights(f"blk.{layer}.attn_norm.weight", (row,), "f4"))
        for name in matrices:
            shape = (2, 2, row) if name.endswith("_exps") else (2, row)
            tensors.append(weights(f"blk.{layer}.{name}.weight", shape, dtype))
    return tensors


def unusual_tensors():
    top = ("token_embd", "per_layer_token_embd", "position_embd", "token_types")
    return [
        *model_tensors(2, UNUSUAL, top=top, dtype="f4"),
        weights("one_row.weight", (1, 256), "f2"),
        weights("outer_one.weight", (1, 2, 256), "f2"),
        weights("matrix.bias", (2, 256), "f2"),
    ]


MODELS = {
    "dense": lambda: (model_keys("llama", 18), model_tensors(18, DENSE)),
    "tied": lambda: (model_keys("llama", 3), model_tensors(3, DENSE, top=["token_embd"])),
    "rows-of-96": lambda: (model_keys("llama", 8), model_tensors(8, DENSE, row=96)),
    "4-experts": lambda: (model_keys("llama", 9, experts=4), model_tensors(9, EXPERTS)),
    "8-experts": lambda: (model_keys("llama", 9, experts=8), model_tensors(9, EXPERTS)),
    "fused": lambda: (model_keys("gpt2", 12), model_tensors(12, FUSED)),
    "falcon": lambda: (model_keys("falcon", 32), model_tensors(32, FUSED)),
    "65b": lambda: (model_keys("llama", 80, kv_heads=4), model_tensors(80, ["attn_v"])),
    "70b": lambda: (model_keys("llama", 80), model_tensors(80, ["attn_v"])),
    "qwen-72b": lambda: (model_keys("qwen2", 80, kv_heads=4), model_tensors(80, ["attn_v"])),
    "projector": lambda: (model_keys("clip", 9), model_tensors(9, DENSE)),
    "unusual": lambda: (model_keys("bert", 2), unusual_tensors()),
}


def save_model(folder, name, **options):
    return save_gguf(folder / f"{name}.gguf", *MODELS[name](), **options)


def short_digest(data):
    return hashlib.sha256(data).hexdigest()[:16]
