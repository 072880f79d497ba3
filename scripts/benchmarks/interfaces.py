"""The ways in which programs read files."""

import mmap
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import KIB, MIB, read_files

RANDOM_READS = 2000

Reader = Callable[[list[Path]], object]


def at_random(paths: list[Path]) -> None:
    """4 KiB at a time, each file opened once."""
    rng = random.Random(0)
    for path in paths[:RANDOM_READS]:
        with path.open("rb", buffering=0) as file:
            pages = -(-os.fstat(file.fileno()).st_size // (4 * KIB))
            for _ in range(max(RANDOM_READS // len(paths), 1)):
                os.pread(file.fileno(), 4 * KIB, rng.randrange(pages) * 4 * KIB)


def mapped(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
            np.frombuffer(view, np.uint8).max()


def cat_loop(paths: list[Path]) -> None:
    subprocess.run(["sh", "-c", 'for f; do cat "$f"; done >/dev/null', "sh", *paths], check=True)


def copied(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cp", *paths, folder], check=True)


READERS: dict[str, Reader] = {
    "4 KiB": partial(read_files, size=4 * KIB),
    "128 KiB": partial(read_files, size=128 * KIB),
    "1 MiB": partial(read_files, size=MIB),
    "random": at_random,
    "mmap": mapped,
    "cat loop": cat_loop,
    "cp": copied,
}
