"""Export of a whole model as bf16 safetensors: a Llama of 527 million f32 weights.

The time of ckptfs includes starting it. The peer runs in this process, with torch already imported, and maps
its sources. Neither side syncs. Peak memory is all that is resident, mapped pages of the sources included.
"""

import contextlib
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from bench_gguf import FFN_WIDTH, HEAD_WIDTH, KV_WIDTH, WIDTH, writing
from bench_scale import report_memory
from harness import MIB, Bench
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file, save_file
from support.limits import own_memory
from support.program import BINARY, output
from support.recipes import llama_shapes

MEMORY_BUDGET = 128 * MIB

Weights = dict[str, torch.Tensor]


def write_llama(bench: Bench, folder: Path, dtype: torch.dtype) -> Weights:
    layers, vocabulary = bench.scaled(9), bench.scaled(32000)
    heads, kv_heads = WIDTH // HEAD_WIDTH, KV_WIDTH // HEAD_WIDTH
    config, shapes = llama_shapes(WIDTH, FFN_WIDTH, layers, heads, kv_heads, vocabulary)
    values = (torch.randn(max(vocabulary, FFN_WIDTH) * WIDTH) * 0.02).to(dtype)
    weights = {
        name: values[: torch.Size(shape).numel()].view(shape).clone() for name, shape in shapes.items()
    }
    folder.mkdir()
    save_torch_state_dict(weights, folder, max_shard_size=bench.scaled(600 * MIB))
    (folder / "config.json").write_text(json.dumps(config))
    return weights


def load_shards(folder: Path) -> Weights:
    return {name: w for shard in folder.glob("*.safetensors") for name, w in load_file(shard).items()}


def peak_memory(*arguments: object) -> int:
    """Sampled, since a child's getrusage() counts the memory of the parent that it was forked from."""
    peak = 0
    with subprocess.Popen([BINARY, *map(str, arguments)]) as process:
        while process.poll() is None:
            with contextlib.suppress(KeyError, ProcessLookupError):  # it has just ended
                peak = own_memory(process.pid, "VmHWM")
            time.sleep(0.002)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def compare_export(
    bench: Bench,
    work: str,
    arguments: list[object],
    peer: tuple[str, Callable[[Path], None]],
    same: Callable[[Path, Path], bool],
) -> None:
    """`arguments` are those of export but its destination, and the peer writes the path that it is given."""
    if not bench.wants(work):
        return
    ours, theirs = bench.scratch / "ours", bench.scratch / "theirs"
    peers = {peer[0]: (writing(theirs, partial(peer[1], theirs)), 2.0)}
    bench.compare(work, writing(ours, partial(output, "export", *arguments, ours)), {**peers}, rounds=3)
    if not same(ours, theirs):
        raise AssertionError(f"{work}: the two sides wrote different weights")
    ours.unlink()
    used = peak_memory("export", *arguments, ours)
    report_memory(bench, f"{work}: peak memory", used, "the budget", MEMORY_BUDGET)


def cast_and_save(load: Callable[[], Weights], path: Path) -> None:
    save_file({name: w.bfloat16() if w.ndim > 1 else w for name, w in load().items()}, path)


def same_tensors(ours: Path, theirs: Path) -> bool:
    a, b = load_file(ours), load_file(theirs)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def run(bench: Bench) -> None:
    shards, pickle = bench.scratch / "shards", bench.scratch / "model.pt"
    torch.save(write_llama(bench, shards, torch.float32), pickle)
    for title, source, load in (
        ("f32 shards", shards, partial(load_shards, shards)),
        ("an f32 .pt", pickle, partial(torch.load, pickle, mmap=True)),
    ):
        compare_export(
            bench,
            f"export bf16 safetensors from {title}",
            [source, "models/safetensors/bf16/model.safetensors"],
            ("load, cast and save_file", partial(cast_and_save, load)),
            same_tensors,
        )
