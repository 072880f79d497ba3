"""The mount command and the tree that it shows."""

import errno
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors, save_sparse
from support.program import BINARY, is_mounted, mounted, output, refusal, run, wait_until
from support.reading import read_every_way

WEIGHT = normal(1500, 1024, dtype=np.float16)


@pytest.fixture
def model(tmp_path):
    tensors = {"w": WEIGHT, "b": normal(3), "z": np.zeros(2, np.complex64)}
    return save_safetensors(tmp_path / "in" / "model.safetensors", tensors, {"epoch": "3"})


@pytest.fixture
def point(tmp_path):
    (tmp_path / "mnt").mkdir()
    yield tmp_path / "mnt"
    subprocess.run(["fusermount3", "-uzq", tmp_path / "mnt"], stderr=subprocess.DEVNULL)


def daemons_of(point):
    def arguments(process):
        try:
            return (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            return []

    return [
        int(p.name)
        for p in Path("/proc").glob("[0-9]*")
        if any(bytes(point)[1:] in word for word in arguments(p))
    ]


def test_the_daemon_answers_at_once_and_ends_with_the_unmount(model, point):
    result = run(model.relative_to("/"), point.relative_to("/"), cwd="/")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert (point / "f32/w").read_bytes() == WEIGHT.astype(np.float32).tobytes()
    assert f"{model} {point} fuse.ckptfs ro," in Path("/proc/mounts").read_text()
    assert len(daemons_of(point)) == 1
    subprocess.run(["fusermount3", "-u", point], check=True)
    wait_until(lambda: not daemons_of(point), "the daemon to end")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_the_daemon_starts_with_closed_streams(model, point, closed):
    subprocess.run(["sh", "-c", f'exec "$@" {closed}', "sh", BINARY, model, point], check=True, timeout=60)
    assert (point / "tensors/w").read_bytes() == WEIGHT.tobytes()


def test_libfuses_max_read_is_taken(model):
    with mounted(model, "max_read=65536") as mount:
        assert (mount / "tensors/w").read_bytes() == WEIGHT.tobytes()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unmounts_while_a_file_is_open(model, number):
    with (
        mounted(model) as mount,
        subprocess.Popen(["cat", mount / "f32/w"], stdout=subprocess.PIPE) as reader,
    ):
        reader.stdout.read(1)
        mount.process.send_signal(number)
        assert mount.process.wait() == 0
        assert not is_mounted(mount.root)


def test_a_lazy_unmount_serves_open_files_and_then_ends(model):
    with mounted(model) as mount:
        with (mount / "f32/w").open("rb") as file:
            subprocess.run(["fusermount3", "-uz", mount.root], check=True)
            assert file.read() == WEIGHT.astype(np.float32).tobytes()
        assert mount.process.wait() == 0


def test_killed_readers_leave_nothing_open(model):
    with mounted(model, "cache=never") as mount:
        for _ in range(10):
            with subprocess.Popen(["cat", mount / "packed/q4_k/w"], stdout=subprocess.PIPE) as reader:
                reader.stdout.read(1)
                reader.kill()
        assert (mount / "tensors/w").read_bytes() == WEIGHT.tobytes()
        subprocess.run(["fusermount3", "-u", mount.root], check=True)
        assert mount.process.wait() == 0


@pytest.mark.parametrize("options", ["cache=auto", "cache=always", "cache=never", "cache=never,threads=1"])
def test_every_way_of_reading_works_in_every_cache_mode(model, options):
    with mounted(model, options) as mount:
        # The first large read earns this process direct I/O, under which mmap must still work.
        for view, dtype in (("f32", np.float32), ("f64", np.float64), ("f16", np.float16)):
            assert read_every_way(mount / view / "w") == WEIGHT.astype(dtype).tobytes()


def is_cached(path):
    return int(subprocess.check_output(["fincore", "-bno", "RES", path])) > 0


def test_auto_keeps_the_page_cache_for_small_readers(model):
    with mounted(model) as mount:
        for view in ("f16", "f32", "f64"):
            subprocess.run(["dd", f"if={mount / view}/w", "of=/dev/null", "bs=4k", "status=none"], check=True)
            assert is_cached(mount / view / "w")


@pytest.mark.direct_io
def test_auto_gives_large_readers_direct_io_and_takes_it_back(model):
    def read(view, size):
        with (mount / view / "w").open("rb", buffering=0) as file:
            while file.read(size):
                pass
        return is_cached(mount / view / "w")

    with mounted(model) as mount:
        assert [read("f32", 1 << 20), read("f64", 1 << 20), read("f16", 4096), read("bf16", 4096)] == [
            True,
            False,
            False,
            True,
        ]


@pytest.mark.direct_io
def test_auto_gives_cat_direct_io_from_its_first_file(model):
    with mounted(model) as mount:
        subprocess.run(["cat", mount / "f32/w"], stdout=subprocess.DEVNULL, check=True)
        assert not is_cached(mount / "f32/w")


@pytest.mark.direct_io
def test_auto_keeps_a_huge_file_out_of_the_page_cache_until_it_is_read_in_small_pieces(tmp_path):
    def read_start(path):
        with path.open("rb", buffering=0) as file:
            assert all(file.read(4096) == bytes(4096) for _ in range(10))
        return is_cached(path)

    with mounted(save_sparse(tmp_path / "huge", {"w": (1 << 28,)})) as mount:
        assert [read_start(mount / "f32/w"), read_start(mount / "f32/w")] == [False, True]


def test_auto_leaves_a_reader_that_maps_on_the_page_cache(model):
    with mounted(model) as mount:
        for view in ("f64", "f16", "bf16"):
            np.memmap(mount / view / "w", mode="r").max()
        (mount / "f32/w").read_bytes()
        assert is_cached(mount / "f32/w")


def test_the_tree_has_exact_sizes_and_attributes(model):
    with mounted(model) as mount:
        assert {"index.json", "index.txt", "metadata.json", "tensors", "f32", "f16", "bf16", "f64"} <= set(
            os.listdir(mount.root)
        )
        assert not {"recipes", "fused"} & set(os.listdir(mount.root))
        assert sorted(os.listdir(mount / "tensors")) == ["b", "w", "z"]
        assert sorted(os.listdir(mount / "f32")) == ["b", "w"]
        assert json.loads((mount / "metadata.json").read_text()) == {"epoch": "3"}
        assert mount.index()["tensors"][0] == {
            "name": "w",
            "path": "w",
            "dtype": "f16",
            "shape": [1500, 1024],
            "bytes": WEIGHT.nbytes,
            "source": model.name,
        }
        status = (mount / "f64/w").stat()
        assert status.st_size == status.st_blocks * 512 == 8 * WEIGHT.size
        assert (status.st_mtime_ns, status.st_ctime_ns) == (model.stat().st_mtime_ns,) * 2
        attributes = {key: os.getxattr(mount / "bf16/w", key) for key in os.listxattr(mount / "bf16/w")}
        assert attributes == {
            "user.ckptfs.name": b"w",
            "user.ckptfs.dtype": b"bf16",
            "user.ckptfs.shape": b"[1500,1024]",
        }
        assert os.listxattr(mount / "index.json") == []
        with pytest.raises(OSError, match="No data"):
            os.getxattr(mount / "f32/w", "user.other")


def test_inode_numbers_are_distinct_and_the_same_on_every_mount(model):
    def numbers():
        with mounted(model) as mount:
            return {str(path.relative_to(mount.root)): path.stat().st_ino for path in mount.root.rglob("*")}

    first = numbers()
    assert first == numbers()
    assert len(set(first.values())) == len(first) and max(first.values()) < 2**32


def test_nothing_can_be_written_even_with_rw(model):
    with mounted(model, "rw") as mount:
        for write in (lambda: (mount / "f32/w").open("r+b"), (mount / "new").touch, (mount / "f32/w").unlink):
            with pytest.raises(OSError) as raised:
                write()
            assert raised.value.errno == errno.EROFS


def test_mounting_and_listing_read_no_tensor_data(tmp_path):
    model = save_sparse(tmp_path / "sparse.safetensors", {"w": (1 << 19, 1024)})
    with mounted(model) as mount:
        for command in (["ls", "-lR"], ["find"], ["du"]):
            subprocess.run([*command, mount.root], check=True, stdout=subprocess.DEVNULL)
        # The kernel reads around the two ends that are hashed, by as much as its device's read-ahead.
        assert int(subprocess.check_output(["fincore", "-bno", "RES", model])) <= 32 << 20


def test_an_unusable_mount_point_is_refused(model, tmp_path):
    assert "create it with mkdir" in refusal(model, tmp_path / "missing")
    assert "not a directory" in refusal(model, model)
    assert "hide the checkpoint" in refusal(model, tmp_path)
    assert not is_mounted(tmp_path)


def test_a_dead_mount_is_named_as_such(model, point):
    output(model, point)
    os.kill(*daemons_of(point), signal.SIGKILL)
    wait_until(lambda: not daemons_of(point), "the daemon to die")
    assert "fusermount3 -u" in refusal(model, point)


def test_an_option_that_the_kernel_refuses_is_one_line(model, point):
    assert "cannot mount" in refusal(model, point, "-o", "blksize=512")
    assert not is_mounted(point)


def test_the_daemon_logs_to_syslog(model, point, as_root):
    """In a mount namespace whose /dev holds a log socket of the test's own."""
    script = f"""
import os, socket, subprocess
fuse = os.stat("/dev/fuse").st_rdev
subprocess.run(["mount", "-t", "tmpfs", "dev", "/dev"], check=True)
os.mknod("/dev/fuse", 0o20600, fuse)
os.mknod("/dev/null", 0o20666, os.makedev(1, 3))
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
log.bind("/dev/log")
log.settimeout(60)
subprocess.run([{BINARY!r}, {str(model)!r}, {str(point)!r}], check=True)
os.utime({str(model)!r}, (1, 1))
subprocess.run(["cat", {str(point / "f32/b")!r}])
subprocess.run(["umount", {str(point)!r}], check=True)
print(log.recv(4096).decode())
"""
    line = subprocess.check_output(["unshare", "-m", "/usr/bin/python3", "-c", script], text=True)
    assert "ckptfs[" in line and f"{model} changed" in line and "remount" in line
