"""Each quantisation scheme's own library, behind one interface, for the fixtures, tests and benchmark."""

import importlib
import json
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import bitsandbytes.functional as bnb
import compressed_tensors.quantization as ct
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# scripts/peers keeps these apart, where transformers and peft do not find them and try to use them.
UNLISTED_PACKAGES = Path(sys.prefix) / "quantisers"


@dataclass
class Quantised:
    parts: dict[str, torch.Tensor]
    settings: dict
    # The library's weight from the parts, computed in the given dtype.
    decode: Callable[[dict[str, torch.Tensor], torch.dtype], torch.Tensor]
    name: str = "weight"

    def save(self, folder, layers=("layer",)):
        folder.mkdir(parents=True)
        tensors = {
            f"{layer}.{key}": t.contiguous().clone() for layer in layers for key, t in self.parts.items()
        }
        save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"quantization_config": self.settings}) + "\n")
        return folder


@cache
def import_alone(name):
    """A module without its packages' __init__, which wants a GPU or another release of transformers."""
    names = name.split(".")
    packages = {".".join(names[:depth]): names[:depth] for depth in range(1, len(names))}
    for package, folders in packages.items():
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(UNLISTED_PACKAGES.joinpath(*folders))]
    module = importlib.import_module(name)
    for package in packages:
        del sys.modules[package]
    return module


def modelopt_tensors():
    """This patches transformers, so only a process of its own should call it."""
    sys.path.append(str(UNLISTED_PACKAGES))
    return importlib.import_module("modelopt.torch.quantization.qtensor")


def linear_of(weight):
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight.data = weight
    layer.out_features, layer.in_features = weight.shape
    return layer


def affine_groups(weight, groups, bits):
    """Scales and zero points, [out, groups], that keep every code in range and no zero point at 0."""
    top = 2**bits - 1
    zeros = torch.randint(1, top, (len(weight), int(groups.max()) + 1)).float()
    largest = torch.zeros_like(zeros).scatter_reduce(1, groups.expand_as(weight), weight.abs(), "amax")
    return (largest / torch.minimum(zeros, top - zeros)).half().float(), zeros


def gptq_layer(parts, bits, group_size, dtype):
    module = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    layer = module.QuantLinear(bits, group_size, len(parts["g_idx"]), parts["scales"].shape[1], bias=False)
    for key, tensor in parts.items():
        setattr(layer, key, tensor.to(dtype) if key == "scales" else tensor)
    return layer


def gptq(weight, bits=4, group_size=32, act_order=False, version="gptq"):
    """AutoGPTQ takes 1 from the zero points that it packs; given 1 more, it packs those of gptq_v2."""
    columns = weight.shape[1]
    groups = torch.arange(columns) // (group_size if group_size > 0 else columns)
    groups = groups[torch.randperm(columns)] if act_order else groups
    scales, zeros = affine_groups(weight, groups, bits)

    def packed(zeros):
        layer = gptq_layer({"g_idx": groups, "scales": scales.T}, bits, group_size, torch.float32)
        layer.pack(linear_of(weight), scales, zeros.clone(), groups.int())
        return dict(layer.state_dict()) | {"scales": layer.scales.half()}

    first = packed(zeros)

    def decode(_, dtype):
        return gptq_layer(first, bits, group_size, dtype)(torch.eye(columns, dtype=dtype)).T

    parts = first | ({"qzeros": packed(zeros + 1)["qzeros"]} if version == "gptq_v2" else {})
    settings = {"bits": bits, "group_size": group_size, "desc_act": act_order, "checkpoint_format": version}
    return Quantised(parts, {"quant_method": "gptq", "sym": False} | settings, decode)


def decode_awq(parts, dtype, group_size):
    unpack = import_alone("awq.utils.packing_utils").dequantize_gemm
    return unpack(parts["qweight"], parts["qzeros"], parts["scales"].to(dtype), 4, group_size).T


def awq(weight, group_size=32):
    scales, zeros = affine_groups(weight, torch.arange(weight.shape[1]) // group_size, 4)
    layer = import_alone("awq.modules.linear.gemm").WQLinear_GEMM.from_linear(
        linear_of(weight), 4, group_size, scales=scales.T, zeros=zeros.T
    )
    settings = {"quant_method": "awq", "bits": 4, "group_size": group_size, "version": "gemm"}
    return Quantised(dict(layer.state_dict()), settings, partial(decode_awq, group_size=group_size))


def bnb_4bit(weight, kind, nested=False, storage="uint8", block=64):
    codes, state = bnb.quantize_4bit(
        weight,
        blocksize=block,
        compress_statistics=nested,
        quant_type=kind,
        quant_storage=getattr(torch, storage),
    )

    def decode(parts, dtype):
        items = {key: tensor for key, tensor in parts.items() if key != "weight"}
        state = bnb.QuantState.from_dict(items, torch.device("cpu"))
        state.dtype = dtype
        return bnb.dequantize_4bit(parts["weight"], state)

    parts = {"weight": codes} | {f"weight.{key}": t for key, t in state.as_dict(packed=True).items()}
    settings = {"load_in_4bit": True, "bnb_4bit_quant_type": kind, "bnb_4bit_quant_storage": storage}
    return Quantised(parts, {"quant_method": "bitsandbytes"} | settings, decode)


def bnb_int8(weight):
    codes, largest, _ = bnb.int8_vectorwise_quant(weight.half())
    return Quantised(
        {"weight": codes, "SCB": largest, "weight_format": torch.tensor(0, dtype=torch.uint8)},
        {"quant_method": "bitsandbytes", "load_in_8bit": True},
        lambda parts, dtype: bnb.int8_vectorwise_dequant(parts["weight"], parts["SCB"]).to(dtype),
    )


def extremes(weight, arguments):
    if arguments.strategy == "tensor":
        return weight.min(), weight.max()
    rows, columns = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
    padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % columns, 0, -len(weight) % rows))
    blocks = padded.reshape(len(padded) // rows, rows, -1, columns)
    return blocks.amin((1, 3)), blocks.amax((1, 3))


def compressed(weight, form, **weights):
    arguments = ct.QuantizationArgs(**weights)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=arguments, format=form)
    compressor, weight = BaseCompressor.get_value_from_registry(form), weight.bfloat16()
    overall = generate_gparam(weight.min(), weight.max()) if form.startswith("nvfp4") else None
    scale, zero = calculate_qparams(*extremes(weight, arguments), arguments, overall)
    state = {"weight": weight, "weight_scale": scale, "weight_zero_point": zero}
    state |= {} if overall is None else {"weight_global_scale": overall}

    def decode(parts, dtype):
        scale = parts["weight_scale"]
        if overall is not None and dtype == torch.float32:  # its decompress() would round to bf16
            codes = unpack_fp4_from_uint8(parts["weight_packed"], *weight.shape, dtype)
            return dequantize(codes, scale.float(), args=arguments, global_scale=overall)
        widened = {"weight_scale": scale.to(dtype)} if scale.dtype == torch.bfloat16 else {}
        return compressor.decompress(parts | widened, scheme)["weight"].to(dtype)

    group = {"targets": ["Linear"], "weights": json.loads(json.dumps(arguments.model_dump(), default=str))}
    settings = {"quant_method": "compressed-tensors", "format": form, "config_groups": {"group_0": group}}
    return Quantised(compressor.compress(state, scheme), settings, decode)


def fp8_blocks(weight, block=(16, 32), scale_fmt="float"):
    config = types.SimpleNamespace(weight_block_size=block, scale_fmt=scale_fmt)
    quantizer = types.SimpleNamespace(quantization_config=config)
    name = "weight" if weight.ndim == 2 else "gate_up_proj"
    return Quantised(
        Fp8Quantize(quantizer).convert({name: weight}),
        {"quant_method": "fp8"} | vars(config),
        lambda parts, dtype: Fp8Dequantize(quantizer)._dequantize_one(
            parts[name], parts[name + "_scale_inv"], dtype
        ),
        name,
    )


def gpt_oss(weight):
    """Its quantiser needs a GPU, but any bytes are valid codes."""
    grid = (2, len(weight) // 2, weight.shape[1] // 32)
    parts = {
        "down_proj_blocks": torch.randint(0, 256, (*grid, 16), dtype=torch.uint8),
        "down_proj_scales": torch.randint(110, 135, grid, dtype=torch.uint8),
    }

    def decode(parts, dtype):
        blocks, scales = parts["down_proj_blocks"], parts["down_proj_scales"]
        return convert_moe_packed_tensors(blocks, scales, dtype=dtype).transpose(1, 2)

    return Quantised(parts, {"quant_method": "mxfp4"}, decode, "down_proj.weight")


def modelopt_nvfp4(weight):
    kind = modelopt_tensors().NVFP4QTensor
    codes, scale, overall = kind.quantize(weight, 16)

    def decode(parts, dtype):
        scales = {"scale": parts["weight_scale"], "double_scale": parts["weight_scale_2"]}
        return kind(weight.shape, dtype, parts["weight"]).dequantize(block_sizes={-1: 16}, **scales)

    parts = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": overall}
    settings = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
    return Quantised(parts | {"input_scale": torch.tensor(0.5)}, settings, decode)


def modelopt_fp8(weight):
    kind = modelopt_tensors().FP8QTensor
    codes, scale = kind.quantize(weight)
    return Quantised(
        {"weight": codes._quantized_data, "weight_scale": scale, "input_scale": torch.tensor(0.5)},
        {"quant_method": "modelopt", "quant_algo": "FP8"},
        lambda parts, dtype: kind(weight.shape, dtype, parts["weight"]).dequantize(
            scale=parts["weight_scale"]
        ),
    )


ct_fp8 = partial(compressed, form="float-quantized", num_bits=8, type="float")
ct_packed = partial(compressed, form="pack-quantized")
ct_fp4 = partial(compressed, num_bits=4, type="float")
MX = {"group_size": 32, "scale_dtype": torch.uint8, "zp_dtype": torch.uint8}

# Each takes an f32 matrix whose sides are multiples of 32.
VARIANTS = {
    "fp8-tensor": partial(fp8_blocks, block=None),
    "fp8-block": fp8_blocks,
    "fp8-block-e8m0": partial(fp8_blocks, scale_fmt="ue8m0"),
    "fp8-experts": lambda weight: fp8_blocks(weight.reshape(2, len(weight) // 2, -1), (8, 32)),
    "gptq-2": partial(gptq, bits=2),
    "gptq-3": partial(gptq, bits=3),
    "gptq-4": gptq,
    "gptq-8": partial(gptq, bits=8),
    "gptq-3-act-order": partial(gptq, bits=3, act_order=True),
    "gptq-4-act-order": partial(gptq, act_order=True),
    "gptq-4-one-group": partial(gptq, group_size=-1),
    "gptq-4-v2": partial(gptq, version="gptq_v2"),
    "awq": awq,
    "bnb-nf4": partial(bnb_4bit, kind="nf4"),
    "bnb-fp4": partial(bnb_4bit, kind="fp4"),
    "bnb-nf4-double": partial(bnb_4bit, kind="nf4", nested=True),
    "bnb-fp4-double": partial(bnb_4bit, kind="fp4", nested=True, block=128),
    "bnb-nf4-odd": lambda weight: bnb_4bit(weight[1:, 1:].contiguous(), "nf4"),
    "bnb-nf4-bf16-storage": partial(bnb_4bit, kind="nf4", storage="bfloat16"),
    "bnb-int8": bnb_int8,
    "ct-fp8-tensor": partial(ct_fp8, strategy="tensor"),
    "ct-fp8-channel": partial(ct_fp8, strategy="channel"),
    "ct-fp8-ragged": partial(ct_fp8, strategy="block", block_structure=[24, 40]),
    "ct-mxfp8": partial(compressed, form="mxfp8-quantized", num_bits=8, type="float", **MX),
    "ct-int8": partial(compressed, form="int-quantized", strategy="channel"),
    "ct-int8-asymmetric": partial(compressed, form="int-quantized", group_size=32, symmetric=False),
    "ct-packed-3": partial(ct_packed, num_bits=3, group_size=32, symmetric=False),
    "ct-packed-4": partial(ct_packed, num_bits=4, group_size=32),
    "ct-packed-4-asymmetric": partial(ct_packed, num_bits=4, group_size=32, symmetric=False),
    "ct-packed-4-odd": lambda weight: ct_packed(
        weight[1:, 1:], num_bits=4, strategy="channel", symmetric=False
    ),
    "ct-packed-4-tensor": partial(ct_packed, num_bits=4, strategy="tensor", symmetric=False),
    "ct-packed-8": partial(ct_packed, num_bits=8, strategy="channel"),
    "ct-packed-8-asymmetric": partial(ct_packed, num_bits=8, group_size=32, symmetric=False),
    "ct-mxfp4": partial(ct_fp4, form="mxfp4-pack-quantized", **MX),
    "ct-nvfp4": partial(
        ct_fp4,
        form="nvfp4-pack-quantized",
        strategy="tensor_group",
        group_size=16,
        scale_dtype=torch.float8_e4m3fn,
    ),
    "gpt-oss": gpt_oss,
    "modelopt-fp8": modelopt_fp8,
    "modelopt-nvfp4": modelopt_nvfp4,
}


def quantise(variant, rows, columns):
    torch.manual_seed(0)
    return VARIANTS[variant](torch.randn(rows, columns) * 0.02)


def main(folder, rows, columns):
    """Saves each variant, and beside it the library's weight."""
    for variant in VARIANTS:
        layer = quantise(variant, int(rows), int(columns))
        layer.save(Path(folder, variant))
        torch.save(
            {f"layer.{layer.name}": layer.decode(layer.parts, torch.float32)}, Path(folder, variant + ".pt")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
