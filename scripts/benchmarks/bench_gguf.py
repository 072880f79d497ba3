"""GGUF: decoding through the mount, and whole models against llama-quantize.

The model has a Llama's shape and 527 million random f16 weights. Both sides use every core, and the times of
whole models include starting each program and mounting.
"""

import filecmp
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import libggml
import llama_cpp
import numpy as np
from harness import THREADS, Bench, Side, through_mount, timed
from support.program import mounted, output

WIDTH, FFN_WIDTH, KV_WIDTH, HEAD_WIDTH = 2048, 5632, 256, 64
LAYER_SHAPES = {
    **dict.fromkeys(("attn_q", "attn_output"), (WIDTH, WIDTH)),
    **dict.fromkeys(("attn_k", "attn_v"), (KV_WIDTH, WIDTH)),
    **dict.fromkeys(("ffn_gate", "ffn_up"), (FFN_WIDTH, WIDTH)),
    "ffn_down": (WIDTH, FFN_WIDTH),
}
FIRST_TOKEN = "f16 GGUF to llama.cpp's first token on q4_k_m"


def random_weights(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(count, np.float32) * 0.02


def on_every_core(work: Callable[[Any], np.ndarray], items: Iterable[object]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda item: work(item).size, items))


def compare_decoding(bench: Bench, name: str) -> None:
    rows, row, count = 4096, 4096, bench.scaled(16, 2)
    blocks = np.frombuffer(libggml.quantize(name, random_weights(64 * row)) * (rows // 64), np.uint8)
    path = bench.scratch / f"{name}.gguf"
    writer = gguf.GGUFWriter(path, "test")
    for number in range(count):
        writer.add_tensor(
            str(number), blocks.reshape(rows, -1), raw_dtype=gguf.GGMLQuantizationType[name.upper()]
        )
    llama_cpp.finish(writer)

    def load(root: Path) -> None:
        on_every_core(partial(np.fromfile, dtype=np.float32), (root / "f32").iterdir())

    def dequantize() -> None:
        on_every_core(
            lambda tensor: gguf.dequantize(tensor.data, tensor.tensor_type), gguf.GGUFReader(path).tensors
        )

    peers: dict[str, tuple[Side, float | None]] = {"gguf package": (partial(timed, dequantize), 5)}
    weights = count * rows * row / 1e9
    bench.compare(f"{name} to f32 arrays", through_mount(path, load), peers, weights, "G weights/s", rounds=3)


def add_llama_keys(writer: gguf.GGUFWriter, layers: int, vocabulary: int) -> None:
    writer.add_block_count(layers)
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FFN_WIDTH)
    writer.add_head_count(WIDTH // HEAD_WIDTH)
    writer.add_head_count_kv(KV_WIDTH // HEAD_WIDTH)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list(tokens + [f"t{number}" for number in range(len(tokens), vocabulary)])


def write_llama(bench: Bench) -> Path:
    layers, vocabulary = bench.scaled(9), bench.scaled(32000)
    shapes = dict.fromkeys(("token_embd", "output"), (vocabulary, WIDTH))
    shapes |= {
        f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in LAYER_SHAPES.items()
    }
    norms = [f"blk.{layer}.{name}" for layer in range(layers) for name in ("attn_norm", "ffn_norm")]
    values = random_weights(max(vocabulary, FFN_WIDTH) * WIDTH).astype(np.float16)
    path = bench.scratch / "f16.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    add_llama_keys(writer, layers, vocabulary)
    for name, (rows, row) in shapes.items():
        writer.add_tensor(f"{name}.weight", values[: rows * row].reshape(rows, row))
    for name in [*norms, "output_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    llama_cpp.finish(writer)
    return path


def first_token(model: Path) -> None:
    options = ["-no-cnv", "--no-warmup", "--fit", "off", "--temp", 0]
    llama_cpp.run("llama-completion", "-m", model, "-t", THREADS, "-p", "a", "-n", 1, *options)


def first_token_from_mount(source: Path) -> float:
    def work() -> None:
        with mounted(source) as mount:
            first_token(mount / "models/gguf/q4_k_m.gguf")

    return timed(work)


def writing(target: Path, work: Callable[[], object]) -> Side:
    def side() -> float:
        target.unlink(missing_ok=True)
        return timed(work)

    return side


def compare_model(bench: Bench, source: Path, name: str, target: float, rounds: int) -> None:
    """llama-quantize is slow, so one run of it serves the export's row and the first token's."""
    ours, theirs = bench.scratch / "ours.gguf", bench.scratch / "theirs.gguf"
    sides = [
        writing(ours, partial(output, "export", source, f"models/gguf/{name}.gguf", ours)),
        writing(theirs, partial(llama_cpp.quantize, source, theirs, name, threads=THREADS)),
    ]
    if name == "q4_k_m":
        sides += [partial(first_token_from_mount, source), partial(timed, partial(first_token, theirs))]
    export, quantize, *runs = bench.medians(sides, rounds)
    if not filecmp.cmp(ours, theirs, shallow=False):
        raise AssertionError(f"{name}.gguf is not the file that llama-quantize writes")

    def report(work: str, own: float, peer_name: str, peer: float, ratio: float) -> None:
        bench.report(work, f"{own:.3g} s", peer_name, f"{peer:.3g} s", peer / own, ratio)

    report(f"export {name}.gguf", export, "llama-quantize", quantize, target)
    if runs:
        report(FIRST_TOKEN, runs[0], "llama-quantize, then llama.cpp", quantize + runs[1], 3)


def run(bench: Bench) -> None:
    for name in ("q4_k", "q6_k"):
        compare_decoding(bench, name)
    source = write_llama(bench)
    if bench.wants("export q8_0.gguf"):
        compare_model(bench, source, "q8_0", 2, rounds=3)
    if bench.wants("export q4_k_m.gguf") or bench.wants(FIRST_TOKEN):
        compare_model(bench, source, "q4_k_m", 5, rounds=1)
