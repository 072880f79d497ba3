"""Block decoders against libggml, on one thread.

A call decodes one read's worth, 1 MiB of f32, into a buffer in the cache. q1_0, q2_0 and q8_1 have no row,
as the packaged libggml has no decoder for them.
"""

import statistics
from collections.abc import Callable
from functools import partial

import libggml
import numpy as np
from harness import MIB, Bench, repeated
from kernel_module import converter

TYPES = [
    *libggml.PACKED_TYPES,
    *("q8_k", "iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"),
    *("tq1_0", "tq2_0", "mxfp4", "nvfp4"),
]
WEIGHTS = MIB // 4


def page_aligned_output() -> np.ndarray:
    spare = np.zeros(WEIGHTS + 1024, np.float32)
    return spare[-spare.ctypes.data % 4096 // 4 :][:WEIGHTS]


def random_blocks(name: str) -> np.ndarray:
    """Only those with ordinary scales, since some CPUs are slow on subnormals."""
    elems, size = libggml.block_size(name)
    count = WEIGHTS // elems
    blocks = np.random.default_rng(0).integers(0, 256, (4 * count, size), np.uint8)
    largest = np.abs(libggml.dequantize(name, blocks.tobytes())).reshape(-1, elems).max(axis=1)
    return blocks[np.flatnonzero((largest > 1e-20) & (largest < 1e20))[np.arange(count)]]


def compare(bench: Bench, name: str) -> float:
    blocks, ours, theirs = random_blocks(name), page_aligned_output(), page_aligned_output()
    calls: list[Callable[[], object]] = [
        converter("f32", ours, name, blocks, WEIGHTS),
        partial(libggml.row_decoder(name), blocks.ctypes.data, theirs.ctypes.data, WEIGHTS),
    ]
    own, peer = bench.medians([repeated(call, bench.scaled(64)) for call in calls], rounds=15)
    if ours.tobytes() != theirs.tobytes():
        raise AssertionError(f"{name} decodes to other bytes than in libggml")
    own_rate, peer_rate = (f"{WEIGHTS / seconds / 1e9:.3g} G weights/s" for seconds in (own, peer))
    bench.report(f"decode {name}", own_rate, "libggml", peer_rate, peer / own, 1)
    return peer / own


def run(bench: Bench) -> None:
    ratios = [compare(bench, name) for name in TYPES if bench.wants(f"decode {name}")]
    if len(ratios) == len(TYPES):
        bench.report("decode, geometric mean", "", "libggml", "", statistics.geometric_mean(ratios), 2)
