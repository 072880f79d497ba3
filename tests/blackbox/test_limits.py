"""Up to a limit a checkpoint opens; past it the refusal is clear, within 1 GiB of memory and 10 s of CPU."""

import os
import subprocess

import numpy as np
from support.checkpoints import safetensors_bytes, save_shards, save_sparse
from support.limits import capped_refusal, instrumented, own_memory, usual_open_files
from support.program import index_of, mounted, output

MAX_TENSORS = 1 << 20


def save_empty_tensors(path, names):
    entries = ",".join(f'"{name}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}' for name in names)
    path.write_bytes(safetensors_bytes(f"{{{entries}}}".encode()))
    return path


def test_tensor_count(tmp_path):
    model = save_empty_tensors(tmp_path / "most", range(MAX_TENSORS))
    assert output("cat", model, f"f32/{MAX_TENSORS - 1}") == b""
    assert "more tensors than the limit" in capped_refusal(
        "ls", save_empty_tensors(model, range(MAX_TENSORS + 1))
    )


def test_name_length(tmp_path):
    assert index_of(save_empty_tensors(tmp_path / "m", ["n" * 4096]))["tensors"][0]["name"] == "n" * 4096
    assert "limit of 4096 bytes" in capped_refusal("ls", save_empty_tensors(tmp_path / "m", ["n" * 4097]))


def test_rank(tmp_path):
    assert output(
        "cat", save_sparse(tmp_path / "m", {"w": [2] + [1] * 62 + [2]}), "transposed/f32/w"
    ) == bytes(16)
    assert "more axes than the limit of 64" in capped_refusal(
        "ls", save_sparse(tmp_path / "m", {"w": [1] * 65})
    )


def test_element_count_even_of_an_empty_tensor(tmp_path):
    assert "2^48" in capped_refusal("ls", save_sparse(tmp_path / "m", {"w": [1 << 40, 0, 1 << 40]}))


def test_header_size(tmp_path):
    (tmp_path / "m").write_bytes((1 << 30).to_bytes(8, "little") + b"{")
    os.truncate(tmp_path / "m", 2 << 30)
    assert "limit of 256 MiB" in capped_refusal("ls", tmp_path / "m")


def test_json_that_is_small_as_text_and_huge_as_a_tree(tmp_path, monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # base/json.c says why an abandoned parse leaks
    (tmp_path / "m").write_bytes(safetensors_bytes(b'{"__metadata__":[' + b"{}," * 10_000_000 + b"0]}"))
    assert "limit of 512 MiB" in capped_refusal("ls", tmp_path / "m")


def test_4096_shards_with_1024_descriptors(tmp_path):
    save_shards(tmp_path, [{f"w{i}": np.int32([i])} for i in range(4096)])
    with mounted(tmp_path, preexec_fn=usual_open_files) as mount:
        assert (
            b"".join((mount / f"tensors/w{i}").read_bytes() for i in range(4096))
            == np.arange(4096, dtype=np.int32).tobytes()
        )


def test_a_tensor_over_4_gib(tmp_path):
    elems = (3 << 30) + 4096
    model = save_sparse(tmp_path / "m", {"w": [elems // 4096, 4096]})
    marks = {0: 1.0, (1 << 30) + 1: -2.0, (1 << 31) + 3: 0.5, elems - 1: 3.0}
    with model.open("r+b") as file:
        for place, value in marks.items():
            file.seek(2 * (place - elems), os.SEEK_END)
            file.write(np.float32(value).tobytes()[2:])
    with (
        mounted(model) as mount,
        (mount / "f32/w").open("rb") as plain,
        (mount / "transposed/f64/w").open("rb") as transposed,
    ):
        assert os.fstat(plain.fileno()).st_size == 4 * elems
        for place, value in marks.items():
            assert os.pread(plain.fileno(), 4, 4 * place) == np.float32(value).tobytes()
        assert os.pread(transposed.fileno(), 99, 8 * (elems - 2)) == np.float64([0, 3]).tobytes()


def test_memory_does_not_grow_with_what_is_read(tmp_path):
    """Page tables alone would take 2 MiB for each GiB that is touched."""
    model = save_sparse(tmp_path / "m", {"w": [1 << 22, 4096]})
    with mounted(model) as mount, (mount / "f32/w").open("rb") as file:
        for offset in range(0, 64 << 30, 64 << 20):
            assert os.pread(file.fileno(), 8, offset) == bytes(8)
        assert instrumented() or own_memory(mount.process.pid, "VmPTE") < 1 << 20


def test_tiles_of_several_sizes_do_not_fragment_the_heap(tmp_path):
    with mounted(save_sparse(tmp_path / "m", {f"w{i}": (4096, 11008) for i in range(24)})) as mount:
        subprocess.run(["cat", *(mount / "transposed/bf16").iterdir()], stdout=subprocess.DEVNULL, check=True)
        assert instrumented() or own_memory(mount.process.pid) < 64 << 20
