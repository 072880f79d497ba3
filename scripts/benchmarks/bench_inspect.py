"""check, diff, stats/, text/ and npy/.

The commands are timed as whole processes, and torch inside this one, with its imports done. torch does the
same job in f32, where ckptfs sums in f64. For check, aminmax alone is the least that torch can do: it tells
that a tensor is sound, counts nothing, and runs at the speed of memory.
"""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from harness import Bench, Side, reading, timed
from safetensors import safe_open
from safetensors.torch import save_file
from support.program import run as run_ckptfs

F16_OVERFLOW = 65520
TORCH = "safetensors + torch"


def save_steps(folder: Path, shapes: list[tuple[int, ...]]) -> tuple[Path, Path]:
    """Two checkpoints of bf16, a small update apart."""
    folder.mkdir()
    drawn = {shape: (torch.randn(shape) / 50, torch.randn(shape) / 5000) for shape in set(shapes)}
    for step in (0, 1):
        values = {shape: (base + step * update).bfloat16() for shape, (base, update) in drawn.items()}
        save_file({f"t{i}": values[shape].clone() for i, shape in enumerate(shapes)}, folder / str(step))
    return folder / "0", folder / "1"


def tensors_of(path: Path) -> Iterator[torch.Tensor]:
    with safe_open(path, "pt") as file:
        yield from map(file.get_tensor, file.keys())


def torch_check(tensor: torch.Tensor) -> list[float]:
    low, high = (bound.item() for bound in tensor.aminmax())
    if not -F16_OVERFLOW < low <= high < F16_OVERFLOW:
        raise AssertionError("the benchmark's weights are all small")
    return [low, high]


def torch_check_by_counting(tensor: torch.Tensor) -> list[torch.Tensor]:
    return [mask.count_nonzero() for mask in (tensor.isnan(), tensor.isinf(), tensor.abs() >= F16_OVERFLOW)]


def torch_stats(tensor: torch.Tensor) -> list[object]:
    low, high = torch_check(tensor)
    values = tensor.float()
    return [values.mean(), values.std(correction=0), tensor.count_nonzero(), values.histc(32, low, high)]


def torch_diff(a: torch.Tensor, b: torch.Tensor) -> list[object]:
    before = a.float()
    error = b.float().sub_(before)
    return [error.count_nonzero(), error.norm() / before.norm(), error.abs_().max()]


def command(status: int, *args: object) -> Side:
    def work() -> None:
        result = run_ckptfs(*args)
        if result.returncode != status:
            raise AssertionError(result.stderr.decode())

    return lambda: timed(work)


def compare_diff(bench: Bench, what: str, a: Path, b: Path) -> None:
    peer = (lambda: timed(lambda: list(map(torch_diff, tensors_of(a), tensors_of(b)))), 3)
    bench.compare(f"diff, {what}", command(1, "diff", a, b), {TORCH: peer}, rounds=3)


def compare_commands(bench: Bench, what: str, a: Path, b: Path) -> None:
    counting = (lambda: timed(lambda: list(map(torch_check_by_counting, tensors_of(a)))), 3)
    by_range = (lambda: timed(lambda: list(map(torch_check, tensors_of(a)))), None)
    peers: dict[str, tuple[Side, float | None]] = {TORCH: counting, "the same, aminmax alone": by_range}
    bench.compare(f"check, {what}", command(0, "check", a), peers, rounds=3)
    compare_diff(bench, what, a, b)


def compare_text(bench: Bench, dtype: torch.dtype, name: str, pattern: str) -> None:
    values, path = torch.randn(bench.scaled(1024), 2048, dtype=dtype), bench.scratch / name
    save_file({"t": values}, path)
    savetxt = (lambda: timed(lambda: np.savetxt(io.BytesIO(), values.numpy(), pattern, ",")), 10)
    amount = values.numel() / 1e6
    bench.compare(f"text/ of {name}", reading(path, "text"), {"np.savetxt": savetxt}, amount, "M values/s", 3)


def run(bench: Bench) -> None:
    layer: list[tuple[int, ...]] = [(2048, 2048)] * 4 + [(5632, 2048)] * 3 + [(2048,)] * 2
    shapes = layer * bench.scaled(5)
    a, b = save_steps(bench.scratch / "large", shapes)
    size = f"{a.stat().st_size / 1e6:.0f} MB of bf16"
    compare_commands(bench, size, a, b)
    diverged = {f"t{i}": torch.full(shape, torch.nan, dtype=torch.bfloat16) for i, shape in enumerate(shapes)}
    save_file(diverged, b)
    del diverged
    compare_diff(bench, f"{size} against NaN", a, b)
    stats = (lambda: timed(lambda: list(map(torch_stats, tensors_of(a)))), 3)
    bench.compare(f"stats/, {size}", reading(a, "stats"), {TORCH: stats}, rounds=3)
    # Both serve the same f32 bytes, so they can differ only by noise.
    raw = (reading(a, "f32"), 0.95)
    bench.compare("npy/ of bf16", reading(a, "npy"), {"its own f32/": raw}, 2 * a.stat().st_size / 1e9)
    count = bench.scaled(20000)
    compare_commands(bench, f"{count} tiny tensors", *save_steps(bench.scratch / "tiny", [(16, 64)] * count))
    compare_text(bench, torch.float32, "f32", "%.8e")
    compare_text(bench, torch.float64, "f64", "%.16e")
