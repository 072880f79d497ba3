"""NFS-Ganesha and Samba, serving the shipped configs. Only for use within private_namespaces()."""

import contextlib
import functools
import itertools
import re
import socket
import subprocess
import tempfile
from pathlib import Path

from support.nfs_client import NfsClient
from support.program import ROOT, TIMEOUT_S, wait_until
from support.sandbox import OWNER, STRANGER, cover, sh

CONFIGS = ROOT / "scripts" / "system"
SHARED = Path("/srv/ckptfs/model")
PASSWORD = "for-tests"

GANESHA_GLOBALS = """
NFS_CORE_PARAM { Protocols = 3, 4; Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false; }
NFSV4 { Graceless = true; RecoveryRoot = /run/ganesha; Only_Numeric_Owners = true; }
NFS_KRB5 { Active_krb5 = false; }
"""
SAMBA_FOLDERS = ("lock directory", "state directory", "cache directory", "private dir", "ncalrpc dir")
SAMBA_GLOBALS = "[global]\nsmb ports = 445\ndisable netbios = yes\nload printers = no\n"
SAMBA_GLOBALS += "multicast dns register = no\nmap to guest = bad user\n"
SAMBA_GLOBALS += "".join(f"{folder} = /run/samba/{i}\n" for i, folder in enumerate(SAMBA_FOLDERS))
SAMBA_CONFIG = Path("/run/smb.conf")


def shipped(name):
    return (CONFIGS / name).read_text()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, is_ready):
    with tempfile.NamedTemporaryFile() as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
        log = Path(file.name).read_text
        try:
            wait_until(lambda: process.poll() is not None or is_ready(log()), command[0])
            assert process.poll() is None, log()
            yield process
        finally:
            process.terminate()
            process.wait(TIMEOUT_S)


@contextlib.contextmanager
def ganesha(exports=None):
    Path("/run/ganesha").mkdir(exist_ok=True)
    Path("/run/exports.conf").write_text(exports or shipped("ganesha.conf"))
    Path("/run/ganesha.conf").write_text(GANESHA_GLOBALS + '%include "/run/exports.conf"\n')
    command = ["ganesha.nfsd", "-F", "-f", "/run/ganesha.conf", "-L", "STDERR", "-p", "/run/ganesha/pid"]
    with (
        running(["rpcbind", "-f"], lambda _: listens(111)),
        running(command, lambda log: "SERVER INITIALIZED" in log) as process,
    ):
        yield
        process.kill()  # it holds no state worth the seconds that its own exit takes


@contextlib.contextmanager
def samba(shares=None):
    cover("/var/log")
    for folder in ("/run/samba", "/var/log/samba", *re.findall("/run/.*", SAMBA_GLOBALS)):
        Path(folder).mkdir(exist_ok=True)
    Path("/run/shares.conf").write_text(shares or shipped("smb.conf"))
    SAMBA_CONFIG.write_text(SAMBA_GLOBALS + "include = /run/shares.conf\n")
    for account in (OWNER, STRANGER):
        sh("smbpasswd", "-c", SAMBA_CONFIG, "-s", "-a", account.pw_name, input=f"{PASSWORD}\n" * 2)
    command = ["smbd", "-F", "--no-process-group", "--debug-stdout", "-s", SAMBA_CONFIG]
    with running(command, lambda _: listens(445)):
        yield


class SmbClient(contextlib.AbstractContextManager):
    """Like NfsClient. Without an account, it is a guest."""

    def __init__(self, account, address="127.0.0.1", *, export):
        user = f"{account.pw_name}%{PASSWORD}" if account else "%"
        command = ["smbclient", "-s", SAMBA_CONFIG, "-U", user, f"//{address}/{export.name}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(["stdbuf", "-i0", "-oL", *command], encoding="utf-8", **pipes)
        self.run("")

    def __exit__(self, *_):
        self.process.communicate(timeout=TIMEOUT_S)

    def run(self, command):
        print(command, "pwd", sep="\n", file=self.process.stdin, flush=True)
        lines = itertools.takewhile(lambda line: "Current directory is" not in line, self.process.stdout)
        text = "".join(lines)
        if status := re.search(r"NT_STATUS_\w+", text):
            raise (PermissionError if status[0] == "NT_STATUS_ACCESS_DENIED" else OSError)(status[0])
        assert self.process.poll() is None, text
        return text

    def names(self, folder):
        listing = self.run(f'ls "{folder}/*"')
        names = re.findall(r"^  (.+?) +[A-Z]+ +\d+  \w{3} \w{3} .{16}$", listing, re.MULTILINE)
        return [name for name in names if name not in (".", "..")]

    def read(self, paths):
        with tempfile.TemporaryDirectory() as folder:
            for i, path in enumerate(paths):
                self.run(f'get "{path}" {folder}/{i}')
            return [Path(folder, str(i)).read_bytes() for i in range(len(paths))]

    def drain(self, paths):
        for path in paths:
            self.run(f'get "{path}" /dev/null')

    def create(self, path):
        self.run(f'mkdir "{path}"')


# Each has a server, its shipped config and a client.
PROTOCOLS = {
    "nfs3": (ganesha, "ganesha.conf", functools.partial(NfsClient, export=SHARED, version=3)),
    "nfs4": (ganesha, "ganesha.conf", functools.partial(NfsClient, export=SHARED, version=4)),
    "smb": (samba, "smb.conf", functools.partial(SmbClient, export=SHARED)),
}
