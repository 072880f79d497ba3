"""Quantised weights of 4096 x 11008 to bf16, through the mount.

Each peer is the scheme's own CPU code on every core, with the parts already in memory. GPTQ's and AWQ's leave
the weight transposed, and GPTQ's goes on to multiply it by one row. bitsandbytes has NF4 both in torch, which
is the target, and in C, which fills memory faster than FUSE carries bytes.
"""

import inspect
import shutil
from collections.abc import Callable
from functools import partial

import bitsandbytes.functional as bnb
import quantisers
import torch
from bitsandbytes.backends.default.ops import _dequantize_4bit_compute
from harness import THREADS, Bench, Side, reading, timed
from quantisers import Quantised

INPUTS, GROUP = 11008, 128
# A mount learns from its first file how a reader reads, and a model has hundreds.
LAYERS = 4


def random_words(*shape: int) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def random_groups(rows: int, bits: int) -> dict[str, torch.Tensor]:
    groups = INPUTS // GROUP
    return {"qzeros": random_words(groups, rows * bits // 32), "scales": torch.rand(groups, rows).half()}


def gptq(weight: torch.Tensor, bits: int = 4, act_order: bool = False) -> Quantised:
    """Random codes, as the library packs a column at a time."""
    order = torch.randperm(INPUTS) if act_order else torch.arange(INPUTS)
    parts = {"qweight": random_words(INPUTS * bits // 32, len(weight)), "g_idx": (order // GROUP).int()}
    parts |= random_groups(len(weight), bits)
    layer = quantisers.gptq_layer(parts, bits, GROUP, torch.bfloat16)
    settings = {"quant_method": "gptq", "bits": bits, "group_size": GROUP, "desc_act": act_order}
    return Quantised(parts, settings, lambda _, dtype: layer(torch.ones(1, INPUTS, dtype=dtype)))


def awq(weight: torch.Tensor) -> Quantised:
    parts = {"qweight": random_words(INPUTS, len(weight) // 8)} | random_groups(len(weight), 4)
    return Quantised(parts, {"quant_method": "awq"}, partial(quantisers.decode_awq, group_size=GROUP))


def nf4_in_torch(parts: dict[str, torch.Tensor]) -> object:
    state = bnb.QuantState.from_dict(
        {key: t for key, t in parts.items() if key != "weight"}, torch.device("cpu")
    )
    absmax = (
        bnb.dequantize_blockwise(state.absmax, state.state2) + state.offset if state.nested else state.absmax
    )
    eager = inspect.unwrap(_dequantize_4bit_compute)
    return eager(parts["weight"].flatten(), absmax, state.code, state.blocksize, state.shape, torch.bfloat16)


int4 = partial(quantisers.ct_packed, num_bits=4, group_size=GROUP)
CASES: list[tuple[str, str, Callable[[torch.Tensor], Quantised]]] = [
    ("FP8, blocks", "transformers", partial(quantisers.fp8_blocks, block=(128, 128))),
    ("FP8, channels", "compressed-tensors", quantisers.VARIANTS["ct-fp8-channel"]),
    ("GPTQ, 4 bits", "AutoGPTQ", gptq),
    ("GPTQ, 4 bits, act-order", "AutoGPTQ", partial(gptq, act_order=True)),
    ("GPTQ, 3 bits", "AutoGPTQ", partial(gptq, bits=3)),
    ("AWQ", "AutoAWQ", awq),
    ("NF4", "bitsandbytes", quantisers.VARIANTS["bnb-nf4"]),
    ("NF4, double", "bitsandbytes", quantisers.VARIANTS["bnb-nf4-double"]),
    ("LLM.int8", "bitsandbytes", quantisers.bnb_int8),
    ("packed int4", "compressed-tensors", int4),
    ("packed int4, asymmetric", "compressed-tensors", partial(int4, symmetric=False)),
    ("MXFP4", "transformers", quantisers.gpt_oss),
    ("NVFP4", "compressed-tensors", quantisers.VARIANTS["ct-nvfp4"]),
]


def compare(bench: Bench, work: str, library: str, layer: Quantised, weights: int) -> None:
    folder = layer.save(bench.scratch / "model", [f"layer{i}" for i in range(LAYERS)])

    def side(decode: Callable[[], object]) -> Side:
        return lambda: LAYERS * timed(decode)

    own = side(lambda: layer.decode(layer.parts, torch.bfloat16))
    peers: dict[str, tuple[Side, float | None]] = {library: (own, 2)}
    if work.startswith("NF4"):
        in_torch = side(lambda: nf4_in_torch(layer.parts))
        peers = {f"{library} in torch": (in_torch, 2), f"{library} in C": (own, None)}
    bench.compare(work, reading(folder, "bf16"), peers, LAYERS * weights * 2 / 1e9, rounds=3)
    shutil.rmtree(folder)


def run(bench: Bench) -> None:
    torch.set_num_threads(THREADS)
    weight = torch.randn(bench.scaled(4096), INPUTS) * 0.02
    for name, library, quantise in CASES:
        if bench.wants(work := f"{name} to bf16"):
            compare(bench, work, library, quantise(weight), weight.numel())
