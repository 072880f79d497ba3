"""NumPy's .npy and .npz, and folders of .npy, against NumPy itself."""

import io
import random
import struct
import zipfile

import numpy as np
import pytest
from support.expected import assert_mount_matches
from support.numpy_arrays import NUMERIC_TYPES, describe_numpy, npy_bytes, random_array
from support.program import FIXTURES, index_of, mounted, output, refusal, refusals_when_cut

VALUES = np.arange(6, dtype="<f4")


def with_header(path, text, version=1):
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    path.write_bytes(b"\x93NUMPY" + bytes([version, 0]) + length + text.encode() + VALUES.tobytes())
    return path


def names(checkpoint):
    return [tensor["name"] for tensor in index_of(checkpoint)["tensors"]]


def reasons(checkpoint):
    return {tensor["name"]: tensor["reason"] for tensor in index_of(checkpoint)["skipped"]}


@pytest.mark.parametrize("kind", ["folder", "stored", "compressed"])
def test_every_type_in_any_order_and_byte_order(tmp_path, kind):
    rng, arrays = random.Random(1), {}
    for seed, code in enumerate(NUMERIC_TYPES * 3):
        shape = [rng.choice((1, 2, 5, 17)) for _ in range(rng.randrange(5))]
        array = random_array(rng.choice("<>") + code, *shape, seed=seed)
        arrays[f"layer.{seed}.{code}"] = array.copy(rng.choice("CF"))
    if kind == "folder":
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
    else:
        (np.savez if kind == "stored" else np.savez_compressed)(tmp_path / "all.npz", **arrays)
    with mounted(tmp_path) as mount:
        assert mount.index()["format"] == ("npy" if kind == "folder" else "npz")
        assert_mount_matches(mount, {name: describe_numpy(array) for name, array in arrays.items()})


@pytest.mark.parametrize("file", ["w", "w.NPY", "w.bin"])
def test_the_name_is_the_stem_whatever_the_extension(tmp_path, file):
    (tmp_path / file).write_bytes(npy_bytes(VALUES))
    assert names(tmp_path / file) == names(tmp_path) == ["w"]


def test_a_folder_with_one_damaged_file_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    (tmp_path / "b.npy").write_bytes(b"")
    assert "b.npy: the file is empty" in refusal("ls", tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3,),"fortran_order":True,"descr":"f4"}',
        "{u'descr': u'=f4',\r\n 'fortran_order' : False , 'shape': ( 6 , ) }" + " " * 4000,
    ],
)
@pytest.mark.filterwarnings("ignore:Reading")
def test_headers_of_other_writers(tmp_path, text):
    path = with_header(tmp_path / "w.npy", text)
    assert output("cat", path, "tensors/w") == np.load(path).tobytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "damaged at '[]'"),
        ("{'descr': '<f4', 'shape': (6,)}", "no 'fortran_order'"),
        ("{'descr': '<f4' 'shape': (6,)}", "damaged at ''shape'"),
        ("{'descr': '<f4', 'descr': '<f2'}", "damaged"),
        ("{'descr': '<f4", "damaged"),
        ("{'descr': [('a', '<f4')", "damaged"),
        ("{'descr': [('a", "damaged"),
        ("{'fortran_order': 0}", "damaged at '0}'"),
        ("{'shape': 6}", "damaged at '6}'"),
        ("{'shape': (-6,)}", "damaged at '-6"),
        ("{'shape': (2 3)}", "damaged at '3"),
        ("{'shape': (" + "1," * 65 + ")}", "limit of 64"),
        ("{'descr': '<f4', 'fortran_order': False, 'shape': (6,)} x", "damaged at 'x'"),
        ("{'descr': '<f4', 'fortran_order': False, 'shape': (7,)}", "needs 28 bytes but 24"),
        ("{'descr': '<f4', 'fortran_order': False, 'shape': (" + "9" * 30 + ",)}", "limit of 2^48"),
        (" " * 10001, "limit of 10000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_damaged_header_is_refused(tmp_path, text, cause):
    assert cause in refusal("ls", with_header(tmp_path / "w.npy", text))


def test_an_unknown_version_is_refused(tmp_path):
    assert "version 4.0" in refusal("ls", with_header(tmp_path / "w.npy", "{}", version=4))


def test_a_cut_anywhere_is_refused(tmp_path):
    archive = io.BytesIO()
    np.savez_compressed(archive, w=VALUES)
    for data in (npy_bytes(VALUES), archive.getvalue(), (FIXTURES / "numpy/version3.npy").read_bytes()[:140]):
        assert all("cut short" in message for message in refusals_when_cut(data, tmp_path / "w")[6:])


def test_other_dtypes_are_skipped_with_the_reason(tmp_path):
    others = {
        "Python objects": np.array([{}, None]),
        "strings": np.array([b"a"]),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "bfloat16": np.zeros(2, "V2"),
        "structured": np.zeros(2, [('a"]', [("b'", "f4", (2, 2))]), ("'\"", "i1")]),
        "limit": np.zeros(1, [(f"field{i}", "f4") for i in range(1000)]),
        "not served": np.zeros(2, np.longdouble),
    }
    np.savez(tmp_path / "w.npz", w=VALUES, **others)
    skipped = reasons(tmp_path / "w.npz")
    assert names(tmp_path / "w.npz") == ["w"]
    assert skipped.keys() == others.keys() and all(name in reason for name, reason in skipped.items())
    np.save(tmp_path / "only.npy", others["strings"])
    assert "strings" in refusal("ls", tmp_path / "only.npy")


def test_a_second_array_in_one_file_is_reported(tmp_path):
    (tmp_path / "w.npy").write_bytes(npy_bytes(VALUES) + npy_bytes(VALUES + 1))
    assert output("cat", tmp_path / "w.npy", "f32/w") == VALUES.tobytes()
    assert "first array" in reasons(tmp_path / "w.npy")["w.npy"]


def test_an_empty_archive_mounts_with_a_warning(tmp_path):
    np.savez(tmp_path / "w.npz")
    with mounted(tmp_path / "w.npz") as mount:
        assert (mount.index()["format"], mount.index()["tensors"]) == ("npz", [])
        assert "holds no tensors" in mount.log()


def test_an_archive_made_by_a_zip_tool(tmp_path):
    with zipfile.ZipFile(tmp_path / "w.zip", "w") as archive:
        archive.writestr("model/", b"")
        archive.writestr("model/notes.txt", b"text")
        archive.writestr("model/w.npy", npy_bytes(VALUES))
        archive.writestr("model/bare", npy_bytes(VALUES))
        archive.writestr("__MACOSX/model/._w.npy", b"\0\5\x16\7")
    assert names(tmp_path / "w.zip") == ["model/w", "model/bare"]
    assert reasons(tmp_path / "w.zip") == {"model/notes.txt": "it is not a NumPy array"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"some other text", "does not start as a .npy"), (npy_bytes(VALUES) + b"x", "1 bytes more")],
    ids=["magic", "excess"],
)
def test_a_damaged_member_is_refused(tmp_path, data, cause):
    with zipfile.ZipFile(tmp_path / "w.npz", "w") as archive:
        archive.writestr("w.npy", data)
    message = refusal("ls", tmp_path / "w.npz")
    assert "'w.npy'" in message and cause in message


def test_a_pytorch_archive_that_holds_an_array_is_not_npz(tmp_path):
    with zipfile.ZipFile(tmp_path / "w.npz", "w") as archive:
        archive.writestr("w/data.pkl", b"\x80\x02}.")
        archive.writestr("w/extra.npy", npy_bytes(VALUES))
    assert index_of(tmp_path / "w.npz")["format"] == "pytorch"
