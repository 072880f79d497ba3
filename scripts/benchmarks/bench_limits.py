"""Physical limits: the disk under a cold source, and the FUSE round trip under a small read."""

import mmap
import os
from pathlib import Path

import numpy as np
from harness import KIB, MIB, Bench, Side, evict, idle_daemon, read_files, through_mount, timed
from interfaces import RANDOM_READS, at_random
from support.checkpoints import normal, save_safetensors
from support.program import mounted, output

TENSORS, WIDTH = 12, 5120
DISK_READ_BYTES = 16 * MIB


def disk_alone(path: Path) -> Side:
    """Large direct reads, which is as fast as a disk goes."""

    def side() -> float:
        flags = os.O_RDONLY | os.O_DIRECT
        with open(os.open(path, flags), "rb", buffering=0) as file, mmap.mmap(-1, DISK_READ_BYTES) as buffer:
            return timed(lambda: all(iter(lambda: file.readinto(buffer), 0)))

    return side


def cold(path: Path, side: Side) -> Side:
    def evicted() -> float:
        evict(path)
        return side()

    return evicted


def fetched_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split("read_bytes:")[1].split()[0])


def report_fetch(bench: Bench, model: Path, offset: int) -> None:
    work = f"64 bytes at offset {offset:,} of a cold tensor: bytes fetched"
    if bench.wants(work):
        with mounted(model) as mount, (mount / "f32/5").open("rb", buffering=0) as file:
            evict(model)
            before = fetched_bytes(mount.process.pid)
            os.pread(file.fileno(), 64, offset)
            fetched = max(fetched_bytes(mount.process.pid) - before, 1)
        bench.report(work, f"{fetched / KIB:.0f} KiB", "the budget", "1024 KiB", MIB / fetched, 1)


def run(bench: Bench) -> None:
    weight = normal(bench.scaled(8192), WIDTH, dtype=np.float16)
    model = save_safetensors(bench.scratch / "model", dict.fromkeys(map(str, range(TENSORS)), weight))
    os.sync()

    def files(folder: Path) -> list[Path]:
        suffix = ".csv" if folder.name == "text" else ""
        return [folder / f"{number}{suffix}" for number in range(TENSORS)]

    def streaming(view: str) -> Side:
        return through_mount(model, lambda root: read_files(files(root / view)))

    def scattered(view: str) -> Side:
        return through_mount(model, lambda root: at_random(files(root / view)))

    streams = {f"{view}/, 1 MiB reads": streaming(view) for view in ("tensors", "f32", "packed/q8_0")}
    streams["check"] = lambda: timed(lambda: output("check", model))
    for work, side in streams.items():
        peers: dict[str, tuple[Side, float | None]] = {
            "the disk, in direct reads": (cold(model, disk_alone(model)), 0.8),
            "the disk, as cat reads it": (cold(model, lambda: timed(lambda: read_files([model]))), 0.8),
        }
        amount = model.stat().st_size / 1e9
        bench.compare(f"cold source, {work}", cold(model, side), peers, amount, "GB/s of source", rounds=3)
    for offset in (0, weight.nbytes):
        report_fetch(bench, model, offset)

    idle = idle_daemon(2 * weight.nbytes, "cached", lambda root: at_random(files(root)))
    for view in ("f32", "packed/q4_k", "transposed/f32", "text"):
        peers = {"idle FUSE daemon": (idle, None)}
        bench.compare(
            f"random 4 KiB reads of {view}/", scattered(view), peers, RANDOM_READS / 1e3, "k reads/s", 3
        )
