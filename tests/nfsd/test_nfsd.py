"""A mount through the kernel's NFS server and client, with the shipped export. Run scripts/test-nfsd."""

import base64
import contextlib
import gzip
import hashlib
import os
import re

import pytest
from support.guest import booted, place
from support.program import mounted
from support.sandbox import OWNER, STRANGER
from support.servers import CONFIGS, SHARED
from support.shared_models import crowd_names, crowded_model, sharded_model, twin_models

VERSIONS = (3, 4)
each_version = pytest.mark.parametrize("version", VERSIONS)

EXPORTS = "/etc/exports.d/ckptfs.exports"
TWINS = ("/twins/0/model.safetensors", "/twins/1/model.safetensors")
# The shortest lease and grace period that the server takes.
START_SERVER = "exportfs -r && rpc.nfsd --grace-time 10 --lease-time 10 4"
STOP_SERVER = "rpc.nfsd 0 && exportfs -au && exportfs -f"
DROP_CACHES = "exportfs -f && for pass in 1 2; do echo 3 >/proc/sys/vm/drop_caches; done"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("guest")


@pytest.fixture(scope="module")
def weights(root):
    return twin_models(root / "twins")[1]


@pytest.fixture(scope="module")
def guest(root, weights):
    sharded_model(root / "sharded")
    crowded_model(root / "crowd")
    place(CONFIGS / "ckptfs.exports", root / EXPORTS[1:])
    with booted(root) as guest:
        guest.sh(f"mkdir -p {SHARED} /v3 /v4 && rpc.mountd")
        yield guest


def mount_command(checkpoint, options=""):
    return f"ckptfs {checkpoint} {SHARED} -o allow_other,{options}"


@contextlib.contextmanager
def served(guest, mount):
    guest.sh(f"{mount} && {START_SERVER} && echo Y >/proc/fs/nfsd/v4_end_grace")
    try:
        yield
    finally:
        guest.sh(f"{STOP_SERVER} && umount {SHARED}")


def client_command(version, address="127.0.0.1"):
    return f"mount.nfs {address}:{SHARED} /v{version} -n -o vers={version},nolock,timeo=100,retry=0"


@contextlib.contextmanager
def client(guest, version, *address):
    guest.sh(client_command(version, *address))
    try:
        yield f"/v{version}"
    finally:
        guest.sh(f"cd / && exec 3<&- 4<&- && umount /v{version}")


def as_user(account):
    return f"/usr/local/bin/setpriv --reuid={account.pw_uid} --regid={account.pw_gid} --clear-groups"


def md5(data):
    return hashlib.md5(data).hexdigest()


@each_version
def test_every_folder_and_file_matches_local_reads(guest, root, version):
    with served(guest, mount_command("/sharded")), client(guest, version) as point:
        folders = guest.sh(f"cd {point} && find . -type d").splitlines()
        sums = guest.sh("find . -type f -exec md5sum {} +").splitlines()
    with mounted(root / "sharded") as mount, contextlib.chdir(mount.root):
        tree = list(os.walk("."))
        files = [f"{folder}/{name}" for folder, _, names in tree for name in names]
        assert {"./f32/Case", "./f32/case", "./packed/q4_k/attn.q_proj.weight"} <= set(files)
        assert sorted(folders) == sorted(folder for folder, _, _ in tree)
        assert sorted(sums) == sorted(f"{md5((mount / file).read_bytes())}  {file}" for file in files)


@each_version
def test_a_crowded_folder_lists_each_tensor_once(guest, version):
    with served(guest, mount_command("/crowd")), client(guest, version) as point:
        # Unlike ls, a pattern asks for no file's attributes.
        names = guest.sh(f"cd {point}/f16 && echo * | gzip | base64")
    assert sorted(gzip.decompress(base64.b64decode(names)).decode().split()) == sorted(crowd_names())


@each_version
def test_a_private_checkpoint_is_its_owners_alone(guest, weights, version):
    guest.sh(f"cp {TWINS[0]} /private && chown {OWNER.pw_name} /private && chmod 600 /private")
    with served(guest, mount_command("/private")), client(guest, version) as point:
        assert guest.sh(f"{as_user(OWNER)} md5sum {point}/f32/w").split()[0] == md5(weights[0])
        squashed_root = ""
        for user in (as_user(STRANGER), squashed_root):
            for command in (f"md5sum {point}/f32/w", f"ls {point}/f32"):
                status, text = guest.run(f"{user} {command}")
                assert status and "Permission denied" in text, text


@each_version
def test_the_export_is_closed_to_a_network_until_it_is_named(guest, weights, version):
    other = "127.0.0.2"
    with served(guest, mount_command(TWINS[0])):
        status, text = guest.run(client_command(version, other))
        assert status and ("access denied" in text or "not permitted" in text), text
        guest.sh(f"sed s,127.0.0.1,{other}, {EXPORTS} >/etc/exports && exportfs -r && : >/etc/exports")
        with client(guest, version, other) as point:
            assert guest.sh(f"md5sum {point}/f32/w").split()[0] == md5(weights[0])


@each_version
def test_the_export_is_read_only_whatever_is_mounted(guest, version):
    with served(guest, f"mount -t tmpfs -o mode=777 tmpfs {SHARED}"), client(guest, version) as point:
        assert "Read-only file system" in guest.run(f"mkdir {point}/new")[1]


@each_version
def test_a_folders_handle_outlives_eviction(guest, weights, version):
    """The server holds a file that an NFSv4 client has open, but never a folder."""
    mount = f"{{ {mount_command(TWINS[0], 'debug')} -f 2>/tmp/requests & }}"
    mount += f" && until grep -q {SHARED} /proc/mounts; do sleep .1; done"
    with served(guest, mount), client(guest, version) as point:
        guest.sh(f"cd {point}/f32 && {DROP_CACHES}")
        assert guest.sh("md5sum w").split()[0] == md5(weights[0])
        # The size of a request for "..", which the server makes only for a folder that it has lost.
        assert re.search("opcode: LOOKUP .* insize: 43,", guest.sh("cat /tmp/requests"))


def test_an_open_file_outlives_eviction_and_a_restart_but_not_its_checkpoint(guest, weights):
    """Both versions at once, since each restart costs a grace period."""

    def read_on():
        guest.sh(DROP_CACHES)
        return [guest.run(f"dd bs=16 count=1 status=none <&{version} | xxd -p")[1] for version in VERSIONS]

    def restart(checkpoint):
        guest.sh(f"{STOP_SERVER} && umount {SHARED}")
        guest.sh("mount -t tmpfs tmpfs /tmp")  # takes the device number that the mount had
        guest.sh(f"{mount_command(checkpoint)} 3<&- 4<&- && {START_SERVER}")

    with served(guest, mount_command(TWINS[0])), client(guest, 3), client(guest, 4):
        guest.sh("exec 3</v3/f32/w 4</v4/f32/w")
        assert read_on() == [weights[0][:16].hex() + "\n"] * 2
        restart(TWINS[0])
        assert read_on() == [weights[0][16:32].hex() + "\n"] * 2
        restart(TWINS[1])
        # An NFSv4 client reports that it could not reopen the stale handle.
        causes = ("Stale file handle", "Bad file descriptor")
        assert read_on() == [f"dd: standard input: {cause}\n" for cause in causes]
        for version in VERSIONS:
            assert guest.sh(f"md5sum /v{version}/f32/w").split()[0] == md5(weights[1])
