"""Private mount and network namespaces, for tests that need root and must leave the host as it is."""

import contextlib
import ctypes
import os
import pwd
import stat
import subprocess
from pathlib import Path

CLONE_FS, CLONE_NEWNS, CLONE_NEWNET = 0x200, 0x20000, 0x40000000

# Two accounts that every Debian and Ubuntu system has.
OWNER, STRANGER = pwd.getpwnam("daemon"), pwd.getpwnam("bin")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def sh(*command, **options):
    """Standard output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, (command, result.stdout, result.stderr)
    return result.stdout


def as_user(account):
    """Options for subprocess."""
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}


def cover(folder):
    """Hides a folder under an empty one."""
    sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)


def overlay(folder):
    """Lets a folder be changed for this namespace alone."""
    upper, work = (Path(f"/run/overlay{folder}/{layer}") for layer in ("upper", "work"))
    upper.mkdir(parents=True)
    work.mkdir()
    sh("mount", "-t", "overlay", "-o", f"lowerdir={folder},upperdir={upper},workdir={work}", "none", folder)


def open_fuse_to_all():
    """As udev does on a desktop; a container's /dev/fuse is often root's alone."""
    os.mknod("/run/fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
    os.chmod("/run/fuse", 0o666)
    sh("mount", "--bind", "/run/fuse", "/dev/fuse")


def _furnish():
    sh("mount", "--make-rprivate", "/")
    # A copy of the host's mount would keep its daemon alive after the host unmounts it.
    subprocess.run(["umount", "--all", "--lazy", "--no-mtab", "-c", "-t", "fuse.ckptfs"], capture_output=True)
    cover("/run")
    cover("/srv")
    sh("ip", "link", "set", "lo", "up")


@contextlib.contextmanager
def private_namespaces():
    """This thread and its children see an empty /run and /srv, and no network but a loopback of their own."""
    with open("/proc/self/ns/mnt") as mounts, open("/proc/self/ns/net") as network:
        folder, mask = os.getcwd(), os.umask(0o022)
        checked(libc.unshare(CLONE_NEWNS | CLONE_NEWNET))
        try:
            _furnish()
            yield
        finally:
            checked(libc.unshare(CLONE_FS))  # from any thread that was started meanwhile
            checked(libc.setns(mounts.fileno(), CLONE_NEWNS))
            checked(libc.setns(network.fileno(), CLONE_NEWNET))
            os.chdir(folder)
            os.umask(mask)


def evict_inodes(point):
    """Of this mount alone, unlike drop_caches."""
    sh("mount", "--internal-only", "-o", "remount,ro", point)
