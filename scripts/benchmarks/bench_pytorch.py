"""PyTorch checkpoints: a tensor that is stored transposed, and the time to mount."""

import time
from pathlib import Path

import torch
from harness import KIB, Bench, Side, reading, timed
from support.program import mounted

TENSORS = 250
# Both mounts take milliseconds, so equal times differ by this much from noise alone.
SAME_TIME = 0.8


def compare_transposed(bench: Bench, name: str, dtype: torch.dtype) -> None:
    rows, path = bench.scaled(4096), bench.scratch / name
    torch.save({"weight": torch.randn(11008, rows).to(dtype).t()}, path)

    def in_process() -> float:
        return timed(lambda: torch.load(path)["weight"].contiguous().float())

    bench.compare(
        f"transposed {rows} x 11008 {name} to f32, 128 KiB reads",
        reading(path, "f32", 128 * KIB),
        {"torch.load, contiguous, float": (in_process, 1)},
        rows * 11008 * 4 / 1e9,
    )
    path.unlink()


def mounting(path: Path, data_bytes: int) -> Side:
    """torch leaves holes where the data would be."""
    with torch.serialization.skip_data():
        torch.save({str(i): torch.empty(data_bytes // TENSORS // 4) for i in range(TENSORS)}, path)

    def side() -> float:
        start = time.perf_counter()
        with mounted(path):
            return time.perf_counter() - start

    return side


def run(bench: Bench) -> None:
    for name, dtype in {"bf16": torch.bfloat16, "f32": torch.float32}.items():
        compare_transposed(bench, name, dtype)
    bench.compare(
        f"mount {TENSORS} tensors of 10 GB in all",
        mounting(bench.scratch / "large", 10**10),
        {"the same of 100 MB": (mounting(bench.scratch / "small", 10**8), SAME_TIME)},
        rounds=21,
    )
