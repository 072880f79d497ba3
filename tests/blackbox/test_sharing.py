"""A mount through NFS-Ganesha and Samba, with the shipped configs. The kernel's server is in tests/nfsd."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest
from support.nfs_client import STATUS_ACCESS, STATUS_STALE, NfsClient, read_by_handle
from support.program import mounted
from support.sandbox import OWNER, STRANGER, cover, evict_inodes, sh
from support.servers import PROTOCOLS, SHARED, SmbClient, ganesha, samba, shipped
from support.shared_models import crowd_names, crowded_model, make_private, sharded_model, twin_models

pytestmark = pytest.mark.usefixtures("sandbox")

each_protocol = pytest.mark.parametrize(("server", "config", "connect"), PROTOCOLS.values(), ids=PROTOCOLS)


def shared(checkpoint):
    SHARED.mkdir(parents=True, exist_ok=True)
    return mounted(checkpoint, "allow_other", at=SHARED)


@each_protocol
def test_every_folder_and_file_matches_local_reads(server, config, connect, tmp_path):
    with shared(sharded_model(tmp_path)), server(), connect(STRANGER) as client:
        files = []
        for folder, subfolders, names in os.walk(SHARED):
            relative = Path(folder).relative_to(SHARED)
            assert sorted(client.names(relative)) == sorted(subfolders + names), relative
            files += [relative / name for name in names]
        assert {"f32/Case", "f32/case", "packed/q4_k/attn.q_proj.weight"} <= set(map(str, files))
        for path, data in zip(files, client.read(files), strict=True):
            assert data == (SHARED / path).read_bytes(), path


@each_protocol
def test_a_crowded_folder_lists_each_tensor_once(server, config, connect, tmp_path):
    with shared(crowded_model(tmp_path / "crowd")), server(), connect(STRANGER) as client:
        assert sorted(client.names("f16")) == sorted(crowd_names())


@each_protocol
def test_a_private_checkpoint_is_its_owners_alone(server, config, connect, tmp_path):
    (model, _), (weight, _) = twin_models(tmp_path)
    with shared(make_private(model)), server():
        with connect(OWNER) as client:
            assert client.read(["f32/w"]) == [weight]
        with pytest.raises(OSError, match="ACCES"), connect(STRANGER) as client:
            client.read(["f32/w"])
        with pytest.raises(OSError, match="ACCES"), connect(STRANGER) as client:
            client.names("f32")


@each_protocol
def test_a_share_is_closed_to_a_network_until_it_is_named(server, config, connect, tmp_path):
    (model, _), (weight, _) = twin_models(tmp_path)
    other = "127.0.0.2"
    sh("ip", "address", "add", f"{other}/32", "dev", "lo")  # so that calls to it also come from it
    with shared(model):
        with server(), pytest.raises(OSError, match="ACCES|NOENT"), connect(OWNER, other) as client:
            client.read(["f32/w"])
        with server(shipped(config).replace("127.0.0.1", "127.0.0.0/24")), connect(OWNER, other) as client:
            assert client.read(["f32/w"]) == [weight]


@each_protocol
def test_a_share_is_read_only_whatever_is_mounted(server, config, connect):
    SHARED.mkdir(parents=True)
    cover(SHARED)
    SHARED.chmod(0o777)
    with (
        server(),
        connect(OWNER) as client,
        pytest.raises(OSError, match="ROFS|ACCESS_DENIED|WRITE_PROTECTED"),
    ):
        client.create("new")


def test_samba_admits_no_guest(tmp_path):
    with shared(sharded_model(tmp_path)), samba(), pytest.raises(PermissionError):
        SmbClient(None, export=SHARED).names("f32")


@pytest.mark.parametrize("version", [3, 4])
def test_a_handle_gives_a_stranger_no_private_bytes(version, tmp_path):
    (model, _), (weight, _) = twin_models(tmp_path)
    with shared(make_private(model)), ganesha(), NfsClient(OWNER, export=SHARED, version=version) as client:
        handle = client.handle("f32/w")
        assert read_by_handle(version, handle, OWNER, len(weight)) == weight
        assert read_by_handle(version, handle, STRANGER, len(weight)) == STATUS_ACCESS


class DeviceNumber:
    """Ganesha's handles hold the mount's device number, and Linux gives a mount the lowest that is free.

    Taking the low ones keeps a high one ours, whatever else mounts and unmounts on the machine.
    """

    def __init__(self):
        self.plugs = (Path(f"/run/plug{i}") for i in itertools.count())
        self.number = None

    def _plug(self):
        plug = next(self.plugs)
        plug.mkdir()
        cover(plug)
        return plug

    @contextlib.contextmanager
    def shared(self, checkpoint):
        for _ in range(20):
            plugs = [self._plug() for _ in range(0 if self.number else 40)]
            while self.number and (not plugs or plugs[-1].stat().st_dev < self.number):
                plugs.append(self._plug())
            sh("umount", plugs.pop())
            with shared(checkpoint):
                self.number = self.number or SHARED.stat().st_dev
                for plug in plugs:
                    sh("umount", plug)
                if SHARED.stat().st_dev == self.number:
                    yield
                    return
        pytest.fail("other mounts keep taking the device number")


@pytest.mark.parametrize("version", [3, 4])
def test_a_handle_outlives_a_restart_but_not_its_checkpoint(version, tmp_path):
    (model, twin), (weight, twin_weight) = twin_models(tmp_path)
    device = DeviceNumber()

    def read(handle):
        return read_by_handle(version, handle, OWNER, len(weight))

    def find_handle():
        with NfsClient(OWNER, export=SHARED, version=version) as client:
            return client.handle("f32/w")

    with device.shared(model):
        with ganesha():
            handle = find_handle()
        evict_inodes(SHARED)  # with Ganesha stopped, which would hold the file open
        with ganesha():
            assert read(handle) == weight
    with device.shared(model), ganesha():
        assert read(handle) == weight
    with device.shared(twin), ganesha():
        assert read(handle) == STATUS_STALE
        assert read(find_handle()) == twin_weight
        assert read(handle) == STATUS_STALE
