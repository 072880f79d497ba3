"""File handles, as an NFS server takes and redeems them."""

import ctypes
import errno
import os
import shutil
import struct

import pytest
from support.checkpoints import normal, save_safetensors
from support.program import mounted
from support.sandbox import checked, evict_inodes, libc

pytestmark = pytest.mark.usefixtures("sandbox")

AT_FDCWD, MAX_HANDLE_BYTES = -100, 128
TUNED, FROZEN = normal(4, 32), normal(64, 32, seed=1)


def save(path, tuned=TUNED, time=1_700_000_000):
    """Only the middle of the file depends on `tuned`."""
    save_safetensors(path, {"a.first": FROZEN, "a.w": tuned, "a.last": FROZEN})
    os.utime(path, (time, time))
    return path


def handle_of(path):
    handle = ctypes.create_string_buffer(struct.pack("Ii", MAX_HANDLE_BYTES, 0), 8 + MAX_HANDLE_BYTES)
    checked(libc.name_to_handle_at(AT_FDCWD, os.fsencode(path), handle, ctypes.byref(ctypes.c_int()), 0))
    return handle


def contents(mount, handle):
    """A folder's names, a file's bytes, or None if the handle is stale."""
    root = os.open(mount.root, os.O_RDONLY)
    file = libc.open_by_handle_at(root, handle, os.O_RDONLY)
    os.close(root)
    if file < 0:
        assert ctypes.get_errno() == errno.ESTALE
        return None
    try:
        return contents_at(f"/proc/self/fd/{file}")
    finally:
        os.close(file)


def contents_at(path):
    if os.path.isdir(path):
        return os.listdir(path)
    with open(path, "rb") as file:
        return file.read()


def test_every_handle_outlives_eviction_and_works_on_a_copy(tmp_path):
    model = save(tmp_path / "model")
    with mounted(model) as mount:
        known = [(handle_of(path), contents_at(path)) for path in mount.root.rglob("*")]
        assert TUNED.tobytes() in (expected for _, expected in known)
        evict_inodes(mount.root)
        assert all(contents(mount, handle) == expected for handle, expected in known)
    (tmp_path / "copy").mkdir()
    with mounted(shutil.copy2(model, tmp_path / "copy"), "threads=1,simd=portable,cache=never") as mount:
        assert all(contents(mount, handle) == expected for handle, expected in reversed(known))


@pytest.mark.parametrize(
    ("first_time", "second_time", "options"),
    [
        (1_700_000_000, 1_700_000_001, ""),
        (1_700_000_000, 1_700_000_000, "key=a"),
        (1_700_000_000, 1_700_000_000, "umask=077"),
        (0, 0, ""),
        (1, 1, ""),
        (315_532_800, 315_532_800, ""),
    ],
    ids=["changed", "other tree", "other permissions", "epoch", "nix", "zip"],
)
def test_a_handle_is_stale_on_any_other_mount(tmp_path, first_time, second_time, options):
    model = save(tmp_path / "first/model", time=first_time)
    with mounted(model) as mount:
        file, folder = handle_of(mount / "f32/a.w"), handle_of(mount / "f32")
    with mounted(model) as mount:
        assert contents(mount, file) == TUNED.tobytes()
    with mounted(
        model if options else save(tmp_path / "second/model", -TUNED, second_time), options
    ) as mount:
        assert (contents(mount, file), contents(mount, folder)) == (None, None)
