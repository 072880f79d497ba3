"""Safetensors files that the library's own writer does not make: unusual ones and damaged ones."""

import numpy as np
import pytest
from support.checkpoints import normal, safetensors_bytes, save_safetensors
from support.program import index_of, is_mounted, mounted, output, refusal, run
from support.reading import read_every_way


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def saved(tmp_path, content):
    (tmp_path / "model.safetensors").write_bytes(content)
    return tmp_path / "model.safetensors"


def test_unaligned_data(tmp_path):
    values = normal(70001, dtype=np.float64)
    with mounted(save_safetensors(tmp_path / "m", {"odd": np.uint8([1, 2, 3]), "w": values})) as mount:
        assert read_every_way(mount / "f32/w") == values.astype(np.float32).tobytes()


# The values of the OCP Microscaling Formats specification, in the order of their codes.
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
E2M3 = [i / 8 for i in range(8)] + [(8 + i) / 8 * scale for scale in (1, 2, 4) for i in range(8)]
E3M2 = [i / 16 for i in range(4)] + [(4 + i) / 16 * 2**e for e in range(7) for i in range(4)]


@pytest.mark.parametrize(
    ("dtype", "bits", "positive"), [("F4", 4, E2M1), ("F6_E2M3", 6, E2M3), ("F6_E3M2", 6, E3M2)]
)
def test_floats_narrower_than_a_byte(tmp_path, dtype, bits, positive):
    count = 1 << bits
    data = sum(code << bits * code for code in range(count)).to_bytes(count * bits // 8, "little")
    values = np.concatenate([np.float32(positive), -np.float32(positive)]).reshape(count // 8, 8)
    model = saved(tmp_path, safetensors_bytes({"w": entry(dtype, values.shape, (0, len(data)))}, data))
    with mounted(model, "cache=never") as mount:
        assert read_every_way(mount / "tensors/w") == data
        assert read_every_way(mount / "f32/w") == values.tobytes()
        assert read_every_way(mount / "transposed/f16/w") == values.T.astype(np.float16).tobytes()


def test_an_unknown_dtype_is_skipped_with_a_warning(tmp_path):
    model = saved(tmp_path, safetensors_bytes({"new": entry("F3"), "w": entry(offsets=(4, 8))}, bytes(8)))
    assert index_of(model)["skipped"] == [{"name": "new", "reason": "safetensors dtype 'F3' is unknown"}]
    assert b"warning" in run("ls", model).stderr
    assert "'F3' is unknown" in refusal("cat", model, "f32/new")
    assert "no tensor can be served" in refusal(
        "ls", saved(tmp_path, safetensors_bytes({"new": entry("F3")}, bytes(4)))
    )


def test_a_file_without_tensors_mounts_with_a_warning(tmp_path):
    with mounted(saved(tmp_path, safetensors_bytes({"__metadata__": None}))) as mount:
        assert mount.index()["tensors"] == list((mount / "f32").iterdir()) == []
    assert b"holds no tensors" in run("ls", tmp_path).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (bytes(5000), "starts with zeros"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (b"Entry not found", "known format"),
        (safetensors_bytes(b'{"w": {"dtype"}}'), "invalid JSON"),
        (safetensors_bytes(b"{} x"), "invalid JSON"),
        (safetensors_bytes(b'{"w" 1}'), "invalid JSON"),
        (safetensors_bytes(b'{"w": ' + b"[" * 100000), "invalid JSON"),
        (safetensors_bytes({"__metadata__": []}), "not an object"),
        (safetensors_bytes({"w": 5}), "no dtype"),
        (safetensors_bytes({"w": entry(shape=None)}, bytes(4)), '"shape"'),
        (safetensors_bytes({"w": entry(shape=[-1])}, bytes(4)), "other than counts"),
        (safetensors_bytes({"w": entry(offsets=(4, 0))}, bytes(4)), "start and an end"),
        (safetensors_bytes({"w": entry(shape=[2])}, bytes(4)), "does not fill"),
        (safetensors_bytes({"w": entry("F4", [7])}, bytes(4)), "does not fill"),
        (safetensors_bytes({"a": entry(), "b": entry(offsets=(2, 6))}, bytes(6)), "overlap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_mounts_nothing(tmp_path, content, cause):
    (tmp_path / "mnt").mkdir()
    message = refusal(saved(tmp_path, content), tmp_path / "mnt")
    assert cause in message and "model.safetensors" in message
    assert not is_mounted(tmp_path / "mnt")


def test_a_download_cut_anywhere_is_refused(tmp_path):
    whole = safetensors_bytes({"w": entry(shape=[2], offsets=(0, 8))}, b"12345678")
    assert output("cat", saved(tmp_path, whole), "tensors/w") == b"12345678"
    for length in range(len(whole)):
        message = refusal("ls", saved(tmp_path, whole[:length]))
        assert "again" in message and (length <= 8 or "cut short" in message)
