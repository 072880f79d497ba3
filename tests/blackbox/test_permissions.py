"""Who can mount, and who can read a mount."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.checkpoints import normal, save_safetensors, save_shards
from support.program import BINARY, is_mounted, mounted, refusal
from support.sandbox import OWNER, STRANGER, as_user, cover, open_fuse_to_all, sh

pytestmark = pytest.mark.usefixtures("sandbox")

POINT = Path("/srv/mnt")
WEIGHT = normal(4, 32)


def model_with(*owners_and_modes):
    """A shard for each (user, group, mode), beside an index that is root's and open to all."""
    POINT.mkdir()
    folder = save_shards(Path("/srv/model"), [{f"w{i}": WEIGHT} for i in range(len(owners_and_modes))])
    for shard, (user, group, mode) in zip(
        sorted(folder.glob("*.safetensors")), owners_and_modes, strict=True
    ):
        os.chown(shard, user.pw_uid, group.pw_gid)
        shard.chmod(mode)
    return folder


def can_read(account):
    """Data, listings and attributes must all agree."""
    commands = (["cat", POINT / "f32/w0"], ["cat", POINT / "index.json"], ["ls", POINT / "f32"])
    results = [subprocess.run(command, capture_output=True, **as_user(account)) for command in commands]
    if results[0].stdout == WEIGHT.tobytes() and not any(result.returncode for result in results):
        return True
    assert all(b"Permission denied" in result.stderr and not result.stdout for result in results), results
    return False


def test_a_user_who_is_not_root_mounts_reads_and_unmounts():
    model = model_with((OWNER, OWNER, 0o644))
    os.chown(POINT, OWNER.pw_uid, OWNER.pw_gid)
    open_fuse_to_all()
    sh(shutil.copy(BINARY, "/srv"), model, POINT, **as_user(OWNER))
    try:
        assert (can_read(OWNER), can_read(STRANGER)) == (True, False)
    finally:
        sh("fusermount3", "-u", POINT, **as_user(OWNER))
    assert not is_mounted(POINT)


def test_without_dev_fuse_the_error_names_it_and_a_remedy():
    POINT.mkdir()
    model = save_safetensors(Path("/srv/model.safetensors"), {"w": WEIGHT})
    cover("/dev")
    message = refusal(model, POINT)
    assert "/dev/fuse" in message and "modprobe fuse" in message
    assert not is_mounted(POINT)


def test_a_user_who_may_not_open_dev_fuse_is_told_so():
    model = model_with((OWNER, OWNER, 0o644))
    os.chown(POINT, OWNER.pw_uid, OWNER.pw_gid)
    open_fuse_to_all()
    os.chmod("/dev/fuse", 0o600)
    message = refusal(model, POINT, executable=shutil.copy(BINARY, "/srv"), **as_user(OWNER))
    assert "/dev/fuse" in message and "Permission denied" in message
    assert not is_mounted(POINT)


def test_by_default_only_the_mounting_user_reads():
    with mounted(model_with((OWNER, OWNER, 0o644)), at=POINT):
        assert (POINT / "f32/w0").read_bytes() == WEIGHT.tobytes()
        assert (can_read(OWNER), can_read(STRANGER)) == (False, False)


@pytest.mark.parametrize(
    ("shards", "owner_reads", "stranger_reads"),
    [
        ([(OWNER, OWNER, 0o644)], True, True),
        ([(OWNER, OWNER, 0o600)], True, False),
        ([(OWNER, OWNER, 0o640)], True, False),
        ([(OWNER, STRANGER, 0o640)], True, True),
        ([(OWNER, STRANGER, 0o604)], True, False),
        ([(OWNER, OWNER, 0o644), (OWNER, OWNER, 0o600)], True, False),
        ([(STRANGER, STRANGER, 0o644), (OWNER, OWNER, 0o600)], True, False),
        ([(OWNER, STRANGER, 0o640), (OWNER, OWNER, 0o640)], True, False),
        ([(OWNER, OWNER, 0o640), (OWNER, STRANGER, 0o604)], True, False),
        ([(OWNER, OWNER, 0o600), (STRANGER, STRANGER, 0o600)], False, False),
    ],
)
def test_allow_other_admits_only_those_who_can_read_every_source(shards, owner_reads, stranger_reads):
    with mounted(model_with(*shards), "allow_other", at=POINT):
        assert (can_read(OWNER), can_read(STRANGER)) == (owner_reads, stranger_reads)


@pytest.mark.parametrize(
    ("group", "mode", "entry", "stranger_reads"),
    [
        (STRANGER, 0o600, "user:root:r", False),
        (STRANGER, 0o604, "user:root:r", False),
        (STRANGER, 0o640, "user:root:r", True),
        (OWNER, 0o644, "user:root:r", True),
        (OWNER, 0o644, f"user:{STRANGER.pw_uid}:-", False),
        (OWNER, 0o644, f"group:{STRANGER.pw_gid}:-", False),
    ],
)
def test_whom_an_acl_shuts_out_stays_out(group, mode, entry, stranger_reads):
    model = model_with((OWNER, group, mode))
    shard = next(model.glob("*.safetensors"))
    sh("setfacl", "-m", entry, shard)
    assert (subprocess.run(["test", "-r", shard], **as_user(STRANGER)).returncode == 0) == stranger_reads
    with mounted(model, "allow_other", at=POINT):
        assert (can_read(OWNER), can_read(STRANGER)) == (True, stranger_reads)


@pytest.mark.parametrize(
    ("options", "file_mode", "folder_mode", "owner_reads", "stranger_reads"),
    [
        ("umask=022", 0o444, 0o555, True, True),
        (f"uid={STRANGER.pw_uid}", 0o400, 0o500, False, True),
        (f"gid={STRANGER.pw_gid},umask=027", 0o440, 0o550, True, True),
        ("umask=027", 0o440, 0o550, True, False),
    ],
)
def test_options_replace_the_sources_permissions(
    options, file_mode, folder_mode, owner_reads, stranger_reads
):
    with mounted(model_with((OWNER, OWNER, 0o600)), "allow_other", options, at=POINT):
        assert [(POINT / path).stat().st_mode & 0o7777 for path in ("f32/w0", "f32")] == [
            file_mode,
            folder_mode,
        ]
        assert (can_read(OWNER), can_read(STRANGER)) == (owner_reads, stranger_reads)
