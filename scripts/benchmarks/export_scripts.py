"""What people do without ckptfs: load a checkpoint with its own library, convert, and write files."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gguf
import libggml
import llama_cpp
import numpy as np
import onnx
import torch
from harness import THREADS
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file

Tensors = Iterable[tuple[str, torch.Tensor]]
Script = Callable[[Tensors, Path], None]

FUSED = [("q_proj", "k_proj", "v_proj"), ("query", "key", "value")]
PICTURE_SIDE = 1024
ONE_THREAD_ELEMS = 1 << 16


def load_safetensors(path: Path) -> Iterator[tuple[str, torch.Tensor]]:
    with safe_open(path, "pt") as file:
        yield from ((name, file.get_tensor(name)) for name in file.offset_keys())


def save_gguf(tensors: dict[str, torch.Tensor], path: Path) -> None:
    writer = gguf.GGUFWriter(path, "test")
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.numpy())
    llama_cpp.finish(writer)


def save_npz(tensors: dict[str, torch.Tensor], path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, **{name: tensor.numpy() for name, tensor in tensors.items()})


def save_onnx(tensors: dict[str, torch.Tensor], path: Path) -> None:
    initializers = [onnx.numpy_helper.from_array(tensor.numpy(), name) for name, tensor in tensors.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], initializers)), path, "protobuf")


def load_gguf(path: Path) -> Tensors:
    return ((tensor.name, torch.from_numpy(tensor.data)) for tensor in gguf.GGUFReader(path, "c").tensors)


def load_npz(path: Path) -> Tensors:
    return ((name, torch.from_numpy(array)) for name, array in np.load(path).items())


def load_onnx(path: Path) -> Tensors:
    initializers = onnx.load(path, "protobuf").graph.initializer
    return ((each.name, torch.from_numpy(onnx.numpy_helper.to_array(each))) for each in initializers)


FORMATS: dict[str, tuple[Callable[[dict[str, torch.Tensor], Path], None], Callable[[Path], Tensors]]] = {
    "safetensors": (save_file, load_safetensors),
    "PyTorch": (torch.save, lambda path: torch.load(path, mmap=True).items()),
    "GGUF": (save_gguf, load_gguf),
    "NumPy": (save_npz, load_npz),
    "ONNX": (save_onnx, load_onnx),
}


def write_raw(tensor: torch.Tensor, path: Path) -> None:
    path.write_bytes(tensor.contiguous().view(-1).view(torch.uint8).numpy().data)


def each(write: Callable[[torch.Tensor, Path], object]) -> Script:
    def script(tensors: Tensors, folder: Path) -> None:
        for name, tensor in tensors:
            write(tensor, folder / name)

    return script


def cast(dtype: torch.dtype) -> Script:
    return each(lambda tensor, path: write_raw(tensor.to(dtype), path))


def write_transposed(tensor: torch.Tensor, path: Path) -> None:
    write_raw(tensor.permute(*reversed(range(tensor.dim()))).contiguous().float(), path)


def pack(type_name: str, tensors: Tensors, folder: Path) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        for name, tensor in tensors:
            if tensor.is_floating_point() and tensor.shape[-1] % libggml.block_size(type_name)[0] == 0:
                values = tensor.float().view(-1, tensor.shape[-1]).numpy()
                small = values.size < ONE_THREAD_ELEMS
                parts = [values] if small else np.array_split(values, THREADS)
                with (folder / name).open("wb") as file:
                    file.writelines((map if small else pool.map)(partial(libggml.quantize, type_name), parts))


def fuse(tensors: Tensors, folder: Path) -> None:
    named = dict(tensors)
    for name in named:
        for layers in FUSED:
            if layers[0] in name:
                parts = [named[name.replace(layers[0], layer)] for layer in layers]
                write_raw(torch.cat(parts).float(), folder / name)


def write_stats(tensor: torch.Tensor, path: Path) -> None:
    values = tensor.float()
    low, high = (bound.item() for bound in values.aminmax())
    measures = [values.mean(), values.std(correction=0), values.count_nonzero(), values.histc(32, low, high)]
    path.write_text(json.dumps([low, high, *(measure.tolist() for measure in measures)]))


def write_picture(tensor: torch.Tensor, path: Path) -> None:
    values = tensor.float().view(1, -1, tensor.shape[-1])
    cell = [-(-side // PICTURE_SIDE) for side in values.shape[1:]]
    peaks = torch.nn.functional.max_pool2d(values.abs(), cell, ceil_mode=True)[0]
    Image.fromarray((peaks * (255 / peaks.max())).byte().numpy()).save(path, "png", compress_level=0)


def write_model(tensors: Tensors, folder: Path) -> None:
    save_file({name: tensor.half() for name, tensor in tensors}, folder / "model.safetensors")


# By the folder of the tree that does the same work.
SCRIPTS: dict[str, Script] = {
    "tensors": each(write_raw),
    "f32": cast(torch.float32),
    "f16": cast(torch.float16),
    "bf16": cast(torch.bfloat16),
    "f64": cast(torch.float64),
    "packed/q8_0": partial(pack, "q8_0"),
    "packed/q4_k": partial(pack, "q4_k"),
    "fused/f32": fuse,
    "transposed/f32": each(write_transposed),
    "npy": each(lambda tensor, path: np.save(path, tensor.float().numpy())),
    "text": each(lambda tensor, path: np.savetxt(path, tensor.float().numpy(), "%.8e", ",")),
    "stats": each(write_stats),
    "images": each(write_picture),
    "models/safetensors/f16": write_model,
}
