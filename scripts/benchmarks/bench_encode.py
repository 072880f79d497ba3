"""Block encoders against libggml, and fused files against their parts.

Through the mount, one reader takes packed/TYPE in order from f32 weights, while libggml encodes the same
weights from memory to memory on as many threads. The kernel rows are one thread on 1 MiB in the cache.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libggml
import numpy as np
from harness import MIB, THREADS, Bench, Side, reading, repeated, timed
from kernel_module import converter
from support.checkpoints import normal, save_safetensors

WIDTH, FUSED_LAYERS = 4096, 8
AS_FAST = 0.95  # equal, within the noise between two mounts
# Rows to encode, which take libggml a second or so at most; the targets through the mount and in the kernel.
CASES: dict[str, tuple[int, float | None, float]] = {
    "q8_0": (16384, 2, 2),
    **dict.fromkeys(("q4_0", "q4_1", "q5_0", "q5_1"), (16384, None, 2)),
    "q3_k": (16384, 2, 2),
    "q6_k": (8192, 4, 4),
    **dict.fromkeys(("q2_k", "q4_k", "q5_k"), (4096, 6, 6)),
    **dict.fromkeys(("iq4_nl", "iq4_xs"), (2048, 6, 6)),
}


def blocks_for(name: str, weights: np.ndarray) -> np.ndarray:
    elems, size = libggml.block_size(name)
    return np.ones((len(weights), WIDTH // elems * size), np.uint8)


def libggml_on_all_threads(name: str, weights: np.ndarray) -> Side:
    outputs = np.array_split(blocks_for(name, weights), 8 * THREADS)
    inputs = np.array_split(weights, 8 * THREADS)
    calls = [libggml.encoder(name, out, rows) for out, rows in zip(outputs, inputs, strict=True)]

    def side() -> float:
        with ThreadPoolExecutor(THREADS) as pool:
            return timed(lambda: list(pool.map(lambda call: call(), calls)))

    return side


def compare_mount(bench: Bench, name: str, weights: np.ndarray, target: float | None) -> None:
    work = f"packed/{name}, through the mount"
    if bench.wants(work):
        path = save_safetensors(bench.scratch / "model.safetensors", {"w": weights})
        peers = {f"libggml, {THREADS} threads": (libggml_on_all_threads(name, weights), target)}
        bench.compare(work, reading(path, f"packed/{name}"), peers, weights.size / 1e6, "M weights/s")


def compare_kernel(bench: Bench, name: str, weights: np.ndarray, target: float) -> None:
    work = f"encode {name}, in the kernel"
    ours, theirs = blocks_for(name, weights), blocks_for(name, weights)
    own = repeated(converter(name, ours, "f32", weights, weights.size), 4)
    peer = repeated(libggml.encoder(name, theirs, weights), 4)
    bench.compare(work, own, {"libggml": (peer, target)}, weights.size / 1e6, "M weights/s")
    if ours.tobytes() != theirs.tobytes():
        raise AssertionError(f"{name} encodes to other bytes than in libggml")


def compare_fused(bench: Bench, path: Path, view: str, elems: int) -> None:
    peers: dict[str, tuple[Side, float | None]] = {"its parts": (reading(path, view), AS_FAST)}
    bench.compare(
        f"fused/{view}", reading(path, f"fused/{view}"), peers, elems / 1e6, "M weights/s", rounds=9
    )


def run(bench: Bench) -> None:
    weights = normal(bench.scaled(16384), WIDTH) / 50
    for name, (rows, target, _) in CASES.items():
        compare_mount(bench, name, weights[: bench.scaled(rows)], target)
    for name, (_, _, kernel_target) in CASES.items():
        compare_kernel(bench, name, weights[: MIB // 4 // WIDTH], kernel_target)
    tensors = {
        f"{number}.{name}_proj.weight": part
        for number, layer in enumerate(np.split(weights.astype(np.float16), FUSED_LAYERS))
        for name, part in zip("qkv", np.split(layer, [len(layer) // 2, len(layer) * 3 // 4]), strict=True)
    }
    path = save_safetensors(bench.scratch / "model.safetensors", tensors)
    for view in ("f32", "packed/q8_0", "packed/q4_k"):
        compare_fused(bench, path, view, weights.size)
