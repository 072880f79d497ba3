"""Scale, on sparse files: time and the daemon's own memory (anonymous plus page tables)."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import MIB, Bench, read_files
from support.checkpoints import save_sparse
from support.limits import own_memory
from support.program import mounted

BASE_BUDGET, BUDGET_PER_TENSOR = 64 * MIB, 400


def sharded_model(folder: Path, shards: int, tensors: int) -> Path:
    """Experts of 14 MB each, as in the largest published models."""
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:06}.safetensors"
        numbers = range(shard * tensors // shards, (shard + 1) * tensors // shards)
        names = [
            f"model.layers.{n // 1500}.mlp.experts.{n // 3 % 500}.{('gate', 'up', 'down')[n % 3]}_proj.weight"
            for n in numbers
        ]
        save_sparse(folder / file, dict.fromkeys(names, (1024, 7168)))
        weight_map |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


def mount_and_list(model: Path) -> float:
    start = time.perf_counter()
    with mounted(model) as mount:
        subprocess.run(["ls", "-l", mount.root, mount / "f32"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def memory_after_find(model: Path) -> int:
    with mounted(model) as mount:
        subprocess.run(["find", mount.root], stdout=subprocess.DEVNULL, check=True)
        return own_memory(mount.process.pid)


def peak_while_reading(model: Path, folder: str) -> int:
    peak = 0
    with mounted(model) as mount:
        for path in (mount / folder).iterdir():
            read_files([path])
            peak = max(peak, own_memory(mount.process.pid))
    return peak


def report_memory(bench: Bench, work: str, used: int, name: str, budget: float) -> None:
    bench.report(work, f"{used / MIB:.1f} MiB", name, f"{budget / MIB:.1f} MiB", budget / used, 1)


def run(bench: Bench) -> None:
    count = bench.scaled(90000)
    small, large = (
        sharded_model(bench.scratch / "small", 16, count // 10),
        sharded_model(bench.scratch / "large", 163, count),
    )
    work = f"{count:,} tensors in 163 shards, {sum(map(os.path.getsize, large.iterdir())) / 1e12:.1f} TB"
    if bench.wants(work):
        few, many = bench.medians([lambda: mount_and_list(small), lambda: mount_and_list(large)], rounds=3)
        bench.report(
            f"{work}: mount and ls -l",
            f"{many:.2f} s",
            "12 times a tenth of them",
            f"{12 * few:.2f} s",
            12 * few / many,
            1,
        )
        used = memory_after_find(large)
        report_memory(
            bench, f"{work}: after find", used, "12 times a tenth of them", 12 * memory_after_find(small)
        )
        report_memory(
            bench,
            f"{work}: after find",
            used,
            "64 MiB + 400 B a tensor",
            BASE_BUDGET + BUDGET_PER_TENSOR * count,
        )
    model = save_sparse(bench.scratch / "ten", {f"w{i}": (bench.scaled(4096), 11008) for i in range(112)})
    for folder in ("f32", "transposed/bf16"):
        work = f"peak while {model.stat().st_size / 1e9:.0f} GB is read as {folder}"
        if bench.wants(work):
            report_memory(bench, work, peak_while_reading(model, folder), "the budget", BASE_BUDGET)
