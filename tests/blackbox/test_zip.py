"""The zip directory and deflated members, through .npz files."""

import contextlib
import io
import json
import os
import random
import struct
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import normal
from support.limits import capped_refusal, instrumented, own_memory
from support.numpy_arrays import npy_bytes
from support.program import BINARY, FIXTURES, index_of, mounted, output, refusal, run, serving

KIB, MIB = 1 << 10, 1 << 20
LARGE = 48 * MIB
COUNTING = Path(BINARY).parent / "tests/counting/ckptfs"
VALUES = normal(100_000)
# The offset and the layout of some fields of a directory entry, and of the end record.
FLAGS, METHOD, CRC, PACKED, SIZE = (8, "<H"), (10, "<H"), (16, "<I"), (20, "<I"), (24, "<I")
NAME_LENGTH, HEADER, COUNT, DIRECTORY = (28, "<H"), (42, "<I"), (10, "<H"), (16, "<I")
ENTRY, END = b"PK\1\2", b"PK\5\6"


def archive_bytes(method=zipfile.ZIP_STORED, names=("w.npy",), array=VALUES, file=None, comment=b""):
    file = file or io.BytesIO()
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        archive.comment = comment
        for name in names:
            archive.writestr(name, npy_bytes(array))
    return bytearray(file.getvalue())


def counting_up(count):
    """Slowly, so that it is quick to deflate."""
    return (np.arange(count, dtype=np.uint32) // 4099).astype(np.float32)


def changed(data, record, field, change):
    offset, layout = data.rindex(record) + field[0], field[1]
    struct.pack_into(layout, data, offset, change(*struct.unpack_from(layout, data, offset)))
    return data


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "w.npz").write_bytes(data)
        return tmp_path / "w.npz"

    return save


class Pipe(io.BytesIO):
    """Without seeking, a writer puts each member's sizes in a data descriptor after it."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_descriptors_comments_and_zero_crcs(saved, method):
    streamed = archive_bytes(method, file=Pipe())
    assert b"PK\7\x08" in streamed
    commented = archive_bytes(method, comment=END + b"x" * 300)
    for data in (streamed, commented, changed(archive_bytes(method), ENTRY, CRC, lambda _: 0)):
        assert output("cat", saved(data), "f32/w") == VALUES.tobytes()


def test_a_member_past_4_gib(tmp_path):
    with (tmp_path / "w.npz").open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("first.npy", npy_bytes(VALUES[:3]))
        archive.start_dir = 5 << 30  # leaves a hole
        archive.writestr("far.npy", npy_bytes(VALUES))
    assert output("cat", tmp_path / "w.npz", "f32/far") == np.load(tmp_path / "w.npz")["far"].tobytes()


def test_more_members_than_16_bits_count(saved):
    array = npy_bytes(np.int8(7))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number in range(66_000):
            archive.writestr(f"{number}.npy", array)
    assert output("cat", saved(file.getvalue()), "tensors/0", "tensors/65999") == b"\7\7"
    assert "zip64 end record" in refusal("ls", saved(file.getvalue().replace(b"PK\6\6", b"PK\6\0")))


def test_a_directory_past_the_limit_is_refused(saved):
    count = (1 << 21) + 1
    with (path := saved(archive_bytes()[:100])).open("r+b") as file:
        end = file.seek(46 * count)
        file.write(struct.pack("<4s28x3Q", b"PK\6\6", count, end, 0))
        file.write(struct.pack("<4s4xQI4s18x", b"PK\6\7", end, 1, END))
    assert "limit of 2097152 entries" in capped_refusal("ls", path)


@pytest.mark.parametrize(
    ("record", "field", "value", "cause"),
    [
        (ENTRY, FLAGS, 1, "encrypted"),
        (ENTRY, METHOD, 12, "compression method 12"),
        (ENTRY, SIZE, 5, "claims 5 bytes"),
        (ENTRY, PACKED, 1 << 30, "overlaps others or passes"),
        (ENTRY, HEADER, 1, "header at offset 1 is damaged"),
        (ENTRY, NAME_LENGTH, 999, "directory is damaged"),
        (b"PK\3\4", (28, "<H"), 999, "passes the archive's end"),
        (END, COUNT, 9, "directory is damaged"),
        (END, COUNT, 0, "more than the 0 entries"),
        (END, DIRECTORY, 7, "directory is damaged"),
    ],
)
def test_a_damaged_directory_is_refused(saved, record, field, value, cause):
    assert cause in refusal("ls", saved(changed(archive_bytes(), record, field, lambda _: value)))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_members_of_one_name_are_refused(saved):
    assert "'w.npy' stands twice" in refusal("ls", saved(archive_bytes(names=("w.npy", "a.npy", "w.npy"))))


def test_zeros_pass_the_limit_on_inflation_and_a_false_size_does_not(tmp_path, saved):
    np.savez_compressed(tmp_path / "zeros.npz", w=np.zeros(32 * MIB, np.uint8))
    assert index_of(tmp_path / "zeros.npz")["tensors"][0]["bytes"] == 32 * MIB
    data = changed(bytearray((tmp_path / "zeros.npz").read_bytes()), ENTRY, SIZE, lambda size: 2 * size)
    assert "limit of 1032 to 1" in capped_refusal("ls", saved(data))


def test_the_densest_deflate_is_served_in_fixed_memory(saved):
    size = 96 * MIB
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("w.npy", npy_bytes(np.zeros(size, np.uint8)))
    assert size > 1000 * len(file.getvalue())
    with mounted(saved(file.getvalue()), "cache=never") as mount, (mount / "tensors/w").open("rb") as view:
        assert os.pread(view.fileno(), 9, size - 4) == bytes(4)
        assert instrumented() or own_memory(mount.process.pid) < 64 * MIB


def test_a_member_that_inflates_far_past_its_size_is_refused_at_once(saved):
    """Blocks that start afresh can be repeated: these 8 MB would give 8 GiB."""
    packer = zlib.compressobj(wbits=-15)
    array = npy_bytes(np.zeros(1000))
    head, zeros = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (array, bytes(MIB)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("w.npy", head + zeros * 8192 + packer.flush())
    data = changed(bytearray(file.getvalue()), ENTRY, METHOD, lambda _: zipfile.ZIP_DEFLATED)
    path = saved(changed(data, ENTRY, SIZE, lambda _: len(array)))
    assert "does not inflate to" in capped_refusal("cat", path, "f32/w")


def sound_archive(kind):
    """An archive, and its member that holds a tensor's elements."""
    if kind.endswith(".pt"):
        data = bytearray((FIXTURES / "pytorch" / kind).read_bytes())
    else:
        data = archive_bytes(getattr(zipfile, kind))
    entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
    tensors = [entry for entry in entries if "/data/" in entry.filename or entry.filename == "w.npy"]
    return data, max(tensors, key=lambda entry: entry.file_size)


@pytest.mark.parametrize("kind", ["ZIP_STORED", "ZIP_DEFLATED", "bare.pt", "deflated.pt"])
def test_check_reports_a_wrong_crc_but_not_a_zero_one(saved, kind):
    data, entry = sound_archive(kind)
    crc = struct.pack("<I", entry.CRC)
    for sound in (data, data.replace(crc, bytes(4))):
        assert json.loads(output("check", saved(sound), "--json"))["ok"]
    result = run("check", saved(data.replace(crc, struct.pack("<I", entry.CRC ^ 1))))
    assert (
        result.returncode == 1 and f"'{entry.filename}': its CRC is {entry.CRC:08x}" in result.stdout.decode()
    )


@pytest.mark.parametrize("kind", ["ZIP_STORED", "bare.pt"])
def test_check_finds_one_changed_bit(saved, kind):
    data, entry = sound_archive(kind)
    data[data.rindex(zipfile.ZipFile(io.BytesIO(data)).read(entry)) + entry.file_size - 4] ^= 1
    result = run("check", saved(data))
    assert result.returncode == 1 and f"'{entry.filename}': its CRC" in result.stdout.decode()


def test_a_pass_over_a_damaged_member_fails(saved):
    sound, rng = archive_bytes(zipfile.ZIP_DEFLATED), random.Random(0)
    assert "CRC" in refusal("cat", saved(changed(sound.copy(), ENTRY, CRC, lambda crc: crc ^ 1)), "f32/w")
    short = changed(sound.copy(), ENTRY, PACKED, lambda size: size - 99)
    assert "data is invalid" in refusal("cat", saved(short), "f32/w")
    for _ in range(20):
        data = sound.copy()
        data[rng.randrange(35, sound.rindex(ENTRY) - 1)] ^= 0x55
        result = run("cat", saved(data), "f32/w")
        assert result.returncode == 2 or result.stdout == VALUES.tobytes()


@pytest.mark.parametrize("excess", [-4, 4])
def test_a_member_that_inflates_to_another_size_fails(saved, excess):
    whole = npy_bytes(VALUES)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", (whole + bytes(4))[: len(whole) + excess])
    data = changed(bytearray(file.getvalue()), ENTRY, SIZE, lambda _: len(whole))
    assert "does not inflate to" in refusal("cat", saved(data), "f32/w")


def test_reads_in_any_order_equal_the_whole(saved):
    """Together the members outgrow both the cache and the restart points."""
    array = (np.arange(8 * MIB, dtype=np.uint32) // 61) * np.uint32(2654435761)
    whole, rng = array.tobytes(), random.Random(0)
    reads = [(rng.choice("abc"), rng.randrange(len(whole)), rng.choice((1, 4099, MIB))) for _ in range(150)]
    reads += [("a", offset, MIB) for offset in range(0, len(whole), MIB)]
    path = saved(archive_bytes(zipfile.ZIP_DEFLATED, ("a.npy", "b.npy", "c.npy"), array))
    with mounted(path, "cache=never") as mount, ThreadPoolExecutor(4) as threads:

        def is_right(name, offset, length):
            with (mount / "tensors" / name).open("rb") as file:
                return os.pread(file.fileno(), length, offset) == whole[offset : offset + length]

        assert all(threads.map(is_right, *zip(*reads, strict=True)))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A member that is larger than the cache."""
    path = tmp_path_factory.mktemp("large") / "w.npz"
    path.write_bytes(archive_bytes(zipfile.ZIP_DEFLATED, array=counting_up(LARGE // 4)))
    return path


@contextlib.contextmanager
def inflating_at_most(limit, checkpoint, *options):
    with serving([COUNTING, "-f", "-o", ",".join(options), checkpoint]) as mount:
        yield mount
        mount.process.terminate()
        mount.process.wait()
        assert LARGE <= int(mount.log().split()[-1]) <= limit


def read_in_order(path, length):
    with path.open("rb", buffering=0) as file:
        return b"".join(iter(lambda: file.read(length), b""))


@pytest.mark.parametrize(
    ("options", "passes"), [("cache=never,threads=1", 1.05), ("cache=never", 3), ("cache=always", 3)]
)
@pytest.mark.parametrize("length", [64 * KIB, MIB])
def test_a_pass_in_order_inflates_once(large, options, passes, length):
    """A worker that a busy machine holds up repeats what has left the cache. Starting over would take 100."""
    with inflating_at_most(passes * LARGE, large, options) as mount:
        assert read_in_order(mount / "f32/w", length) == counting_up(LARGE // 4).tobytes()


def test_a_random_read_restarts_nearby(large):
    offsets = random.Random(0).sample(range(LARGE), 40)
    with inflating_at_most(LARGE + len(offsets) * 768 * KIB, large, "cache=never,threads=1") as mount:
        whole = read_in_order(mount / "f32/w", MIB)
        with (mount / "f32/w").open("rb") as file:
            assert all(os.pread(file.fileno(), 99, at) == whole[at : at + 99] for at in offsets)


@pytest.mark.parametrize(
    "shape", [(12288, 1024), (48, 512, 512), (16384, 32, 24), (64, 256, 256, 3)], ids=str
)
def test_another_order_takes_a_pass_for_each_tile(saved, shape):
    """Each of these comes to at most eight tiles."""
    array = counting_up(LARGE // 4).reshape(shape, order="F")
    path = saved(archive_bytes(zipfile.ZIP_DEFLATED, array=array))
    with inflating_at_most(9 * LARGE, path, "threads=1", "cache=never") as mount:
        assert read_in_order(mount / "f32/w", MIB) == array.tobytes()


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_the_transpose_of_a_fortran_array_inflates_once(saved, dtype):
    rows = counting_up(LARGE // 4).reshape(-1, 1024)
    path = saved(archive_bytes(zipfile.ZIP_DEFLATED, array=rows.astype(dtype).T))
    with inflating_at_most(1.05 * LARGE, path, "cache=never,threads=1") as mount:
        assert read_in_order(mount / "transposed/f32/w", MIB) == rows.tobytes()


def test_a_source_that_changes_is_not_taken_for_damage(saved):
    path = saved(archive_bytes(zipfile.ZIP_DEFLATED))
    with mounted(path) as mount:
        os.truncate(path, 0)
        with pytest.raises(OSError, match="Input/output"):
            (mount / "f32/w").read_bytes()
        assert "remount" in mount.log()
