"""Each view and format through each interface, as a multiple of the export script's speed.

The script loads the checkpoint, converts it and writes files, which are then read in the same way from the
page cache. `ckptfs cat` and `export` are whole processes, against the script alone.
"""

import shutil
import statistics
import subprocess
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from export_scripts import FORMATS, FUSED, SCRIPTS, Tensors, load_safetensors
from harness import Bench, Side, evict, timed
from huggingface_hub import hf_hub_download
from interfaces import READERS, Reader
from safetensors.torch import save_file
from support.program import BINARY, mounted, simd_levels

COLUMNS = ["Work", *READERS, "ckptfs cat", "export", "Script"]
REAL_MODEL = "google-bert/bert-base-uncased"
# Long runs are steady, so only short ones are repeated.
MAX_ROUNDS, ENOUGH_SECONDS = 3, 2.0
# np.savetxt would take minutes on the larger inputs.
ONLY_VIEWS = {"tiny": set(SCRIPTS), "medium": {"text"}}
BOUND_BY_ARITHMETIC = ("f32", "f16", "packed/q8_0", "packed/q4_k", "transposed/f32", "stats", "images")


@dataclass
class Job:
    checkpoint: Path
    load: Callable[[Path], Tensors]
    view: str
    simd: str
    cold: bool = False

    def timed(self, work: Callable[[], object]) -> float:
        if self.cold:
            evict(self.checkpoint)
        return timed(work)

    def script(self, folder: Path) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return self.timed(lambda: SCRIPTS[self.view](self.load(self.checkpoint), folder))

    def through_mount(self, read: Reader) -> float:
        with mounted(self.checkpoint, f"simd={self.simd}") as mount:
            return self.timed(lambda: read(files_in(mount / self.view)))

    def command(self, name: str, *operands: object) -> float:
        words = [BINARY, name, self.checkpoint, *map(str, operands), "-o", f"simd={self.simd}"]
        return self.timed(lambda: subprocess.run(words, stdout=subprocess.DEVNULL, check=True))

    def export(self, folder: Path) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        return self.command("export", self.view, folder)


def files_in(folder: Path) -> list[Path]:
    return list(folder.iterdir())


def median_of(bench: Bench, side: Side) -> float:
    times = [side()]
    while not bench.quick and len(times) < MAX_ROUNDS and sum(times) < ENOUGH_SECONDS:
        times.append(side())
    return statistics.median_low(times)


def print_row(bench: Bench, work: str, job: Job) -> None:
    if not bench.wants(work):
        return
    folder, median = bench.scratch / "exported", partial(median_of, bench)
    export = median(partial(job.export, folder))
    cat = median(partial(job.command, "cat", *(f"{job.view}/{file.name}" for file in folder.iterdir())))
    script = median(partial(job.script, folder))

    def ratio(read: Reader) -> float:
        reading_back = median(lambda: timed(lambda: read(files_in(folder))))
        return (script + reading_back) / median(partial(job.through_mount, read))

    ratios = [*map(ratio, READERS.values()), script / cat, script / export]
    cells = [f"**{ratio:.2f}**" if ratio < 1 else f"{ratio:.{int(ratio < 10)}f}" for ratio in ratios]
    print(f"| {work} | {' | '.join(cells)} | {script:.2f} s |", flush=True)


def attention(layers: int, rows: list[int], width: int) -> dict[str, torch.Tensor]:
    return {
        f"{layer}.{name}.weight": torch.randn(count, width) / 50
        for layer in range(layers)
        for name, count in zip(FUSED[0], rows, strict=True)
    }


def run(bench: Bench) -> None:
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    made = {
        "tiny": attention(bench.scaled(667, 2), [4, 1, 1], 256),
        "huge": attention(1, [bench.scaled(count) for count in (13824, 3072, 3072)], 3840),
        "medium": attention(1, [bench.scaled(count) for count in (700, 100, 100)], 3840),
    }
    inputs = {size: bench.scratch / size for size in made}
    for size, tensors in made.items():
        save_file({name: tensor.bfloat16() for name, tensor in tensors.items()}, inputs[size])
    if not bench.quick:
        inputs["BERT"] = Path(hf_hub_download(REAL_MODEL, "model.safetensors"))

    *lesser, best = simd_levels()
    for size, checkpoint in inputs.items():
        for view in SCRIPTS:
            if view in ONLY_VIEWS.get(size, SCRIPTS.keys() - {"text"}):
                print_row(bench, f"{size}, {view}", Job(checkpoint, load_safetensors, view, best))
    for simd in lesser[1:]:
        for view in BOUND_BY_ARITHMETIC:
            print_row(bench, f"huge, {view}, at {simd}", Job(inputs["huge"], load_safetensors, view, simd))
    for view in ("tensors", "packed/q4_k", "transposed/f32", "stats"):
        print_row(bench, f"huge, {view}, cold", Job(inputs["huge"], load_safetensors, view, best, True))
    for size, states in {"tiny": ["cold"], "huge": ["warm", "cold"]}.items():
        for name, (save, load) in FORMATS.items():
            checkpoint = bench.scratch / name
            save({key: tensor.half() for key, tensor in made[size].items()}, checkpoint)
            for state in states:
                job = Job(checkpoint, load, "f32", best, state == "cold")
                print_row(bench, f"{size}, f32 of {name}, {state}", job)
