"""NumPy and ONNX files"""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from harness import KIB, MIB, THREADS, Bench, Side, read_files, reading, through_mount, timed
from onnx import helper, numpy_helper
from support.checkpoints import normal
from support.program import mounted

RANDOM_READS = 200
Peers = dict[str, tuple[Side, float | None]]


def npy_folder(bench: Bench) -> None:
    folder, array = bench.scratch / "npy", normal(bench.scaled(4096), 4096, dtype=np.float16)
    folder.mkdir()
    for number in range(8):
        np.save(folder / f"{number}.npy", array)

    def load() -> None:
        for path in folder.iterdir():
            np.load(path).astype(np.float32)

    bench.compare(
        "f16 .npy files to f32",
        reading(folder, "f32"),
        {"np.load + astype": (lambda: timed(load), None)},
        8 * array.size * 4 / 1e9,
    )


def compressed_pass(bench: Bench) -> None:
    path, array = bench.scratch / "members.npz", normal(bench.scaled(1024), 2048)
    names = [str(number) for number in range(8)]
    np.savez_compressed(path, allow_pickle=False, **dict.fromkeys(names, array))

    def load(name: str) -> None:
        with np.load(path) as archive:
            archive[name]

    def compare(readers: int) -> None:
        with ThreadPoolExecutor(readers) as threads:
            bench.compare(
                f"compressed .npz, every member, {readers} at a time",
                through_mount(
                    path,
                    lambda root: list(threads.map(lambda name: read_files([root / "f32" / name]), names)),
                ),
                {"np.load": (lambda: timed(lambda: list(threads.map(load, names))), None)},
                len(names) * array.nbytes / 1e6,
                "MB/s",
            )

    for readers in sorted({1, THREADS}):
        compare(readers)


def cpu_seconds(pid: int) -> float:
    """Reads the clock that clock_getcpuclockid() would name."""
    return time.clock_gettime(~pid << 3 | 2)


def compressed_member(bench: Bench) -> None:
    path, array = bench.scratch / "one.npz", normal(bench.scaled(8192), 4096)
    np.savez_compressed(path, w=array)
    offsets = random.Random(0).sample(range(array.nbytes - 4 * KIB), RANDOM_READS)
    member = f"compressed .npz, a member of {array.nbytes // MIB} MiB"

    def one_pass() -> float:
        with mounted(path) as mount:
            read_files([mount / "f32/w"], 128 * KIB)
            return cpu_seconds(mount.process.pid)

    def random_read() -> float:
        with mounted(path, "cache=never") as mount, (mount / "f32/w").open("rb") as file:
            read_files([mount / "f32/w"])
            return timed(lambda: [os.pread(file.fileno(), 4 * KIB, at) for at in offsets]) / len(offsets)

    def seeking(offset: int) -> Side:
        def side() -> float:
            with np.load(path) as archive, archive.zip.open("w.npy") as file:
                start = time.process_time()
                file.seek(offset)
                file.read(4 * KIB)
                return time.process_time() - start

        return side

    # To inflate everything twice would come to 0.5.
    once: Peers = {"zipfile, inflating it once": (seeking(array.nbytes), 0.7)}
    bench.compare(f"{member}: CPU time for one pass", one_pass, once, rounds=3)
    middle: Peers = {"zipfile, a seek to the middle": (seeking(array.nbytes // 2), 20.0)}
    bench.compare(f"{member}: a random 4 KiB after one pass", random_read, middle, rounds=3)


def onnx_model(bench: Bench, field: str, rows: int) -> None:
    path, array = bench.scratch / f"{field}.onnx", normal(bench.scaled(rows), 4096, dtype=np.float16)
    model = helper.make_model(helper.make_graph([], "weights", [], []))
    weight = helper.make_tensor("", onnx.TensorProto.FLOAT16, array.shape, array, raw=field == "raw_data")
    for number in range(8):
        weight.name = str(number)
        model.graph.initializer.append(weight)
    onnx.save(model, path)

    def load() -> None:
        for tensor in onnx.load(path).graph.initializer:
            numpy_helper.to_array(tensor).astype(np.float32)

    bench.compare(
        f"ONNX f16 in {field} to f32",
        reading(path, "f32"),
        {"onnx.load + to_array": (lambda: timed(load), None)},
        8 * array.size * 4 / 1e9,
        rounds=3,
    )


def run(bench: Bench) -> None:
    npy_folder(bench)
    compressed_pass(bench)
    compressed_member(bench)
    onnx_model(bench, "raw_data", 4096)
    onnx_model(bench, "int32_data", 1024)
