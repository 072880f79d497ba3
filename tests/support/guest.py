"""A Linux guest under qemu, without a network, that holds ckptfs and the kernel's NFS server and client."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

from support.program import BINARY, ROOT, TIMEOUT_S
from support.sandbox import sh

TOOLS = ("exportfs", "mount.nfs", "rpc.mountd", "rpc.nfsd", "rpcbind", "setpriv")
HOST_FILES = ("group", "netconfig", "passwd", "protocols", "rpc", "services")
MODULES = "fs/fuse fs/nfs fs/nfsd fs/lockd fs/nfs_common fs/fscache fs/netfs net/sunrpc net/dns_resolver"
EMPTY_FOLDERS = ("dev", "proc", "run", "sys", "tmp", "var/lib/nfs/v4recovery")
EMPTY_FILES = ("etc/exports", "var/lib/nfs/etab", "var/lib/nfs/rmtab")


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def furnish(root, packages):
    programs = [BINARY, *(shutil.which(tool, path="/usr/sbin:/usr/bin:/sbin") for tool in TOOLS)]
    for program in programs:
        place(program, root / "usr/local/bin" / Path(program).name)
    # glibc loads libgcc_s by itself, to cancel a thread.
    libraries = {"/lib/x86_64-linux-gnu/libgcc_s.so.1", *re.findall(r"(/\S+) \(0x", sh("ldd", *programs))}
    for path in (*libraries, *(f"/etc/{name}" for name in HOST_FILES)):
        place(path, root / path[1:])
    for folder in MODULES.split():
        for module in packages.glob(f"**/modules/*/kernel/{folder}/**/*.ko*"):
            place(module, root / "lib/modules" / str(module).split("/modules/")[-1])
    place(next(packages.glob("**/bin/busybox")), root / "bin/busybox")
    place(ROOT / "tests/nfsd/init.sh", root / "init")
    for folder in EMPTY_FOLDERS:
        (root / folder).mkdir(parents=True)
    for file in EMPTY_FILES:
        (root / file).touch()
    (root / "var/run").symlink_to("/run")
    root.chmod(0o755)


class Guest:
    """One shell, which keeps its folder and descriptors from command to command."""

    def __init__(self, process, console):
        self.process, self.console = process, console

    def answer(self):
        text, deadline = b"", time.monotonic() + TIMEOUT_S
        while not (end := re.search(rb"\nstatus: (\d+)\n$", text[-20:])):
            ready, _, _ = select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))
            more = self.process.stdout.read(1 << 16) if ready else b""
            assert more, f"the guest stopped answering: {text[-999:]}\n{self.console.read_text()}"
            text += more
        return int(end[1]), text.removesuffix(end[0]).decode()

    def run(self, command):
        self.process.stdin.write(f"{command}\n".encode())
        return self.answer()

    def sh(self, command):
        """The output of a command that must succeed."""
        status, text = self.run(command)
        assert status == 0, (command, text)
        return text


@contextlib.contextmanager
def booted(root):
    """The folder `root` becomes the guest's /, with the system added to what it holds."""
    packages = Path(os.environ["CKPTFS_GUEST"])
    initrd, console = root.with_suffix(".cpio"), root.with_suffix(".console")
    furnish(root, packages)
    sh("sh", "-c", 'find . | cpio --quiet --create --format=newc --owner=0:0 >"$0"', initrd, cwd=root)
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nodefaults", "-nic", "none"]
    command += ["-display", "none", "-no-reboot", "-serial", f"file:{console}", "-serial", "stdio"]
    command += ["-kernel", next(packages.glob("boot/vmlinuz-*")), "-initrd", initrd]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            guest = Guest(process, console)
            guest.answer()
            yield guest
        finally:
            process.kill()
