"""Recipes, and the layouts of llama2.c and llm.c built in NumPy from those programs' readers."""

import json

import numpy as np
from support.checkpoints import normal


def save_recipe(path, files):
    path.write_text(json.dumps({"version": 1, "files": files}, indent=1))
    return path


def bf16_bytes(array):
    bits = np.ascontiguousarray(array, "f").view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).tobytes()


def q8_0_bytes(values):
    rows = values.astype("f").reshape(-1, 32)
    scales = np.abs(rows).max(1, keepdims=True) / np.float32(127)
    scaled = (rows * np.divide(1, scales, np.zeros_like(scales), where=scales > 0)).astype("d")
    codes = np.trunc(scaled + np.copysign(0.5, scaled)).astype("i1")
    return np.hstack([scales.astype("f2").view("u1"), codes.view("u1")]).tobytes()


def random_weights(shapes):
    return {name: normal(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}


# Hugging Face's name and llama2.c's, in the order of the file.
LLAMA_LAYER = {
    "input_layernorm": "attention_norm",
    "self_attn.q_proj": "attention.wq",
    "self_attn.k_proj": "attention.wk",
    "self_attn.v_proj": "attention.wv",
    "self_attn.o_proj": "attention.wo",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
}


def llama_shapes(width=32, ffn=40, layers=11, heads=4, kv_heads=2, vocabulary=19, tied=False):
    """A Hugging Face config and its weights' shapes."""
    config = {"model_type": "llama", "hidden_size": width, "num_hidden_layers": layers, "rms_norm_eps": 1e-5}
    config |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "max_position_embeddings": 24}
    kv, square = (width // heads * kv_heads, width), (width, width)
    layer = [(width,), square, kv, kv, square, (width,), (ffn, width), (width, ffn), (ffn, width)]
    shapes = {"model.embed_tokens.weight": (vocabulary, width), "model.norm.weight": (width,)}
    shapes |= {} if tied else {"lm_head.weight": (vocabulary, width)}
    for i in range(layers):
        shapes |= {f"model.layers.{i}.{n}.weight": s for n, s in zip(LLAMA_LAYER, layer, strict=True)}
    return config | {"tie_word_embeddings": tied}, shapes


def llama(**sizes):
    config, shapes = llama_shapes(**sizes)
    return config, random_weights(shapes)


def interleaved(config, weights):
    """q and k with the rows of each rotary pair side by side."""
    size = config["hidden_size"] // config["num_attention_heads"]

    def reorder(w):
        return w[[head + i // 2 + i % 2 * size // 2 for head in range(0, len(w), size) for i in range(size)]]

    return {name: reorder(w) if "q_proj" in name or "k_proj" in name else w for name, w in weights.items()}


def with_llama2c_names(config, weights):
    names = LLAMA_LAYER | {"model.": "", "embed_tokens": "tok_embeddings", "lm_head": "output"}
    renamed = interleaved(config, weights)
    for old, new in names.items():
        renamed = {name.replace(old, new): w for name, w in renamed.items()}
    return renamed


def llama2c_bytes(config, weights):
    weights = interleaved(config, weights)
    vocabulary, width = weights["model.embed_tokens.weight"].shape
    layers, heads, context = (
        config[key] for key in ("num_hidden_layers", "num_attention_heads", "max_position_embeddings")
    )
    head = [] if config["tie_word_embeddings"] else [weights["lm_head.weight"]]
    header = [width, len(weights["model.layers.0.mlp.gate_proj.weight"]), layers, heads]
    header += [config["num_key_value_heads"], -vocabulary if head else vocabulary, context]
    parts = [weights["model.embed_tokens.weight"]]
    parts += [weights[f"model.layers.{i}.{name}.weight"] for name in LLAMA_LAYER for i in range(layers)]
    parts += [weights["model.norm.weight"], np.zeros(context * width // heads), *head]
    return np.array(header, "i4").tobytes() + b"".join(part.astype("f").tobytes() for part in parts)


GPT2_LAYER = {"ln_1": (1,), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "ln_2": (1,)}
GPT2_LAYER |= {"mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}


def gpt2(width=12, layers=11, vocabulary=131, context=7):
    config = {"model_type": "gpt2", "n_embd": width, "n_layer": layers, "n_head": 3}
    config |= {"vocab_size": vocabulary, "n_positions": context}
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (context, width)}
    shapes |= {"ln_f.weight": (width,), "ln_f.bias": (width,)}
    for i in range(layers):
        for name, multiples in GPT2_LAYER.items():
            shapes[f"h.{i}.{name}.weight"] = tuple(width * multiple for multiple in multiples)
            shapes[f"h.{i}.{name}.bias"] = (width * multiples[-1],)
    return config, random_weights(shapes)


def llmc_bytes(config, weights, dtype):
    sizes = [config[key] for key in ("n_positions", "vocab_size", "n_layer", "n_head", "n_embd")]
    padding = -config["vocab_size"] % 128
    header = [20240326, {"f32": 3, "bf16": 5}[dtype], *sizes, config["vocab_size"] + padding, *[0] * 248]
    parts = [np.pad(weights["wte.weight"], [(0, padding), (0, 0)]), weights["wpe.weight"]]
    kinds = [f"{name}.{kind}" for name in GPT2_LAYER for kind in ("weight", "bias")]
    parts += [weights[f"h.{i}.{kind}"].T for kind in kinds for i in range(config["n_layer"])]
    parts += [weights["ln_f.weight"], weights["ln_f.bias"]]
    to_bytes = bf16_bytes if dtype == "bf16" else np.ndarray.tobytes
    return np.array(header, "i4").tobytes() + b"".join(map(to_bytes, parts))
