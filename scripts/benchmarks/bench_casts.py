"""Float views of a safetensors model: 24 tensors of 4096 x 2752, first read."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from harness import KIB, MIB, Bench, Side, idle_daemon, read_files, through_mount, timed
from interfaces import Reader
from safetensors import safe_open
from safetensors.torch import save_file

TENSORS = 24
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def files_in(folder: Path) -> list[Path]:
    return [folder / str(number) for number in range(TENSORS)]


def convert_each(model: Path, view: str, use: Callable[[str, torch.Tensor], object]) -> None:
    with safe_open(model, "pt") as file:
        for name in file.offset_keys():
            use(name, file.get_tensor(name).to(DTYPES[view]))


def export_and_read(model: Path, view: str, read: Reader) -> Side:
    folder = model.with_name("exported")

    def side() -> float:
        folder.mkdir()
        seconds = timed(
            lambda: convert_each(
                model, view, lambda name, t: t.view(torch.uint8).numpy().tofile(folder / name)
            )
        )
        seconds += timed(lambda: read(files_in(folder)))
        shutil.rmtree(folder)
        return seconds

    return side


def into_arrays(paths: list[Path]) -> None:
    for path in paths:
        np.fromfile(path, np.uint8)


def compare_view(bench: Bench, model: Path, elems: int, view: str) -> None:
    headline = (model.name, view) == ("bf16", "f32")
    folder, title = ("tensors", "stored bytes") if view == model.name else (view, f"{model.name} to {view}")
    file_bytes = elems * DTYPES[view].itemsize

    def row(interface: str, read: Reader, mode: str, peer: tuple[str, Side], target: float) -> None:
        peers = {
            peer[0]: (peer[1], target if headline else None),
            "idle FUSE daemon": (idle_daemon(file_bytes, mode, lambda root: read(files_in(root))), None),
        }
        ours = through_mount(model, lambda root: read(files_in(root / folder)))
        bench.compare(
            f"{title}, {interface}", ours, peers, TENSORS * file_bytes / 1e9, rounds=5 if headline else 3
        )

    def in_pieces(interface: str, size: int, mode: str, target: float) -> None:
        def read(paths: list[Path]) -> None:
            read_files(paths, size)

        row(
            interface, read, mode, ("torch, export and read back", export_and_read(model, view, read)), target
        )

    # A tensor that needs no conversion is only mapped until it is copied.
    def in_process() -> float:
        return timed(lambda: convert_each(model, view, lambda _, t: t.clone() if view == model.name else t))

    in_pieces("1 MiB reads", MIB, "direct", 2.5)
    in_pieces("4 KiB reads", 4 * KIB, "cached", 1)
    row("np.fromfile", into_arrays, "direct", ("torch in process", in_process), 1.5)


def run(bench: Bench) -> None:
    weight = torch.randn(bench.scaled(4096), 2752)
    for stored, views in {"bf16": ["f32", "bf16"], "f32": ["bf16"], "f16": ["f32"]}.items():
        model = bench.scratch / stored
        save_file({str(i): (weight + i).to(DTYPES[stored]) for i in range(TENSORS)}, model)
        for view in views:
            compare_view(bench, model, weight.numel(), view)
        model.unlink()
