"""Readers get the original bytes or EIO, the log says why once, and the daemon lives."""

import errno
import os
import resource
import threading

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors, save_shards
from support.program import mounted

OLD, NEW = normal(1024, 1024), normal(1024, 1024, seed=1)
VIEWS = {"tensors": OLD, "f64": OLD.astype(np.float64), "transposed/f16": OLD.T.astype(np.float16)}


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path, [{"w": OLD}, {"other": NEW}])


def first_shard(folder):
    return min(folder.glob("*.safetensors"))


def truncate(shard):
    os.truncate(shard, 1000)


def rewrite_as_torch_save_does(shard):
    save_safetensors(shard, {"w": NEW})


def overwrite_in_place(shard):
    with shard.open("r+b") as file:
        file.seek(-NEW.nbytes, os.SEEK_END)
        file.write(NEW.tobytes())


def move_then_overwrite(shard):
    overwrite_in_place(shard.rename(shard.with_name("moved")))


def replace_by_rename(shard):
    save_safetensors(shard.with_name("new"), {"w": NEW}).replace(shard)


def few_descriptors():
    """So few that no source keeps one."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


def assert_eio(path):
    with pytest.raises(OSError) as raised:
        path.read_bytes()
    assert raised.value.errno == errno.EIO


CHANGES = [truncate, rewrite_as_torch_save_does, overwrite_in_place, move_then_overwrite]


@pytest.mark.parametrize("limit", [None, few_descriptors])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_source_gives_eio(folder, change, limit):
    with mounted(folder, preexec_fn=limit) as mount, (mount / "f32/w").open("rb") as cached:
        while cached.read(4096):
            pass
        change(first_shard(folder))
        for view in [*VIEWS, "packed/q4_k"]:
            assert_eio(mount / view / "w")
        assert os.pread(cached.fileno(), 4096, 0) == OLD.tobytes()[:4096]
        assert (mount / "f32/other").read_bytes() == NEW.tobytes()
        assert mount.log().count("\n") == 1
        assert "model-00001-of-00002.safetensors changed" in mount.log() and "remount" in mount.log()


@pytest.mark.parametrize("limit", [None, few_descriptors])
@pytest.mark.parametrize("change", [os.unlink, replace_by_rename])
def test_a_deleted_or_replaced_source_keeps_serving(folder, change, limit):
    with mounted(folder, preexec_fn=limit) as mount:
        change(first_shard(folder))
        for view, values in VIEWS.items():
            assert (mount / view / "w").read_bytes() == values.tobytes()
        assert mount.log() == ""


@pytest.mark.parametrize("round_", range(3))
@pytest.mark.parametrize("change", CHANGES)
def test_old_and_new_bytes_never_mix_under_readers(folder, change, round_):
    outcomes = {}
    all_reading = threading.Barrier(len(VIEWS) + 1)

    def read_until_it_fails(path, expected):
        all_reading.wait()
        try:
            while True:
                with path.open("rb", buffering=0) as file:
                    for offset in range(0, len(expected), 1 << 19):
                        piece = os.pread(file.fileno(), 1 << 19, offset)
                        assert piece == expected[offset : offset + len(piece)]
        except OSError as error:
            outcomes[path] = error.errno

    with mounted(folder, "cache=never") as mount:
        jobs = [(mount / view / "w", values.tobytes()) for view, values in VIEWS.items()]
        readers = [threading.Thread(target=read_until_it_fails, args=job) for job in jobs]
        for reader in readers:
            reader.start()
        all_reading.wait()
        for _ in range(round_):
            (mount / "f32/w").read_bytes()
        change(first_shard(folder))
        for reader in readers:
            reader.join()
    assert list(outcomes.values()) == [errno.EIO] * len(VIEWS)


def test_a_source_whose_storage_fails_gives_eio(tmp_path):
    """The failing storage is another mount, whose own source changes."""
    inner = np.fromfile(save_safetensors(tmp_path / "inner", {"w": np.tile(OLD, (4, 1))}), np.uint8)
    carrier = save_safetensors(tmp_path / "carrier", {"model": inner})
    with mounted(carrier) as storage, mounted(storage / "tensors/model") as mount:
        os.utime(carrier, (1, 1))
        assert_eio(mount / "f16/w")
        assert_eio(mount / "f32/w")
        assert mount.index()["tensors"][0]["name"] == "w"
        assert mount.log().count("\n") == 1 and "input/output error" in mount.log()
