"""What `meson install` adds to a system: mount -t, fstab and the systemd unit."""

import os
import re
import shlex
import shutil
import string
import subprocess
from pathlib import Path

import pytest
from support.checkpoints import normal, save_safetensors
from support.program import BINARY, is_mounted
from support.sandbox import STRANGER, as_user, overlay, sh
from support.servers import SHARED

PREFIX = Path("/usr/local")
UNIT = PREFIX / "lib/systemd/system/ckptfs@.service"
MODEL = Path("/srv/it's a #1, $HOME/model.safetensors")
WEIGHT = normal(4, 32)


@pytest.fixture(autouse=True)
def installed(sandbox):
    overlay("/usr")
    overlay("/etc")
    sh("meson", "install", "--no-rebuild", "-C", Path(BINARY).parent)
    save_safetensors(MODEL, {"part.w": WEIGHT})
    SHARED.mkdir(parents=True)
    yield
    subprocess.run(["umount", "--lazy", SHARED], capture_output=True)


@pytest.fixture(params=["libfuse's helper", "our helper"])
def either_helper(request):
    """mount(8) looks in /sbin alone, where the prefix /usr puts ours."""
    if request.param == "our helper":
        shutil.copy(PREFIX / "sbin/mount.fuse.ckptfs", "/sbin")


def assert_shared_with_options():
    assert sh("od", "-An", "-tx1", "-v", SHARED / "f32/w", **as_user(STRANGER)).split() == [
        f"{byte:02x}" for byte in WEIGHT.tobytes()
    ]
    source, kind, options = sh("findmnt", "-nro", "SOURCE,FSTYPE,OPTIONS", SHARED).split()
    assert (source.encode().decode("unicode_escape"), kind) == (str(MODEL), "fuse.ckptfs")
    assert {"ro", "nosuid", "nodev", "default_permissions"} <= set(options.split(","))


def test_mount_takes_the_type(either_helper):
    sh("mount", "-t", "fuse.ckptfs", "-o", "allow_other,key=part", MODEL, SHARED)
    assert_shared_with_options()
    sh("umount", SHARED)
    assert not is_mounted(SHARED)


@pytest.mark.parametrize("words", ["defaults", "ro,nofail,_netdev,noatime,x-systemd.before=smbd.service"])
def test_an_fstab_line_mounts_once(either_helper, words):
    source = str(MODEL).replace(" ", r"\040")
    Path("/etc/fstab").write_text(f"{source} {SHARED} fuse.ckptfs {words},allow_other,key=part 0 0\n")
    for _ in range(2):
        sh("mount", "--all")
        assert_shared_with_options()
    sh("umount", SHARED)
    assert not is_mounted(SHARED)


def test_mount_passes_on_a_refusal(either_helper):
    os.truncate(MODEL, 100)
    result = subprocess.run(["mount", "-t", "fuse.ckptfs", MODEL, SHARED], capture_output=True, text=True)
    assert result.returncode and result.stderr.startswith(f"ckptfs: {MODEL}"), result
    assert not is_mounted(SHARED)


def test_systemd_accepts_the_unit_and_orders_it_before_the_servers():
    verify = ("systemd-analyze", "verify", "--man=no", "ckptfs@model.service")
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0 and "ckptfs@" not in result.stderr, result
    dump = sh(*verify, env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"})
    assert {"nfs-server", "nfs-ganesha", "smbd"} <= set(re.findall(r"Before: (\S+)\.service", dump))


@pytest.mark.parametrize(("options", "path"), [("", "f32/part.w"), ("key=part,threads=1", "f32/w")])
def test_the_units_commands_mount_and_unmount(options, path):
    SHARED.rmdir()
    settings = {"CHECKPOINT": str(MODEL), "OPTIONS": options}
    example = (PREFIX / "share/ckptfs/model.conf").read_text()
    assert re.findall(r"^(\w+)=", example, re.MULTILINE) == list(settings)
    commands = dict(re.findall(r"^(Exec\w+)=-?(.*)", UNIT.read_text().replace("%i", "model"), re.MULTILINE))

    def run(step):
        sh(*(string.Template(word).substitute(settings) for word in shlex.split(commands[step])))

    run("ExecStartPre")
    run("ExecStart")
    assert (SHARED / path).read_bytes() == WEIGHT.tobytes()
    run("ExecStopPost")
    assert not is_mounted(SHARED)
