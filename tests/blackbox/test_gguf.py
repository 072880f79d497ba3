"""The GGUF reader. test_fixtures.py checks the values of the fixtures' tensors."""

import json
import random
import shutil
import struct

import numpy as np
import pytest
from support.checkpoints import normal
from support.gguf_files import (
    ARRAY,
    I32,
    STRING,
    U8,
    U16,
    U32,
    U64,
    Tensor,
    gguf_bytes,
    save_gguf,
    save_ollama,
    tensor,
)
from support.program import FIXTURES, index_of, output, refusal, refusals_when_cut, run

GGUF = FIXTURES / "gguf"
WEIGHT = tensor("w", normal(2, 8))
DIGITS = "0123456789abcdef" * 4
BLOBS = {DIGITS: gguf_bytes(tensors=[WEIGHT])}


def metadata_of(path):
    return json.loads(output("cat", path, "metadata.json"), parse_constant=pytest.fail)


def part(folder, number):
    return folder / f"part-{number:05}-of-00003.gguf"


@pytest.fixture
def split(tmp_path):
    return shutil.copytree(GGUF / "split", tmp_path / "split")


@pytest.mark.parametrize("name", ["little-endian.gguf", "big-endian.gguf"])
def test_every_kind_of_key_is_in_the_metadata(name):
    assert metadata_of(GGUF / name) == {
        "general.architecture": "test",
        "uint8": 255,
        "int8": -128,
        "uint16": 65534,
        "int16": -32767,
        "uint32": 2**32 - 2,
        "int32": -(2**31) + 1,
        "uint64": str(2**64 - 2),
        "int64": -(2**63) + 1,
        "float32": float(np.float32(0.1)),
        "float64": 0.1,
        "bool": True,
        "string": 'caf\u00e9 "quoted"',
        "strings": ["a", "", "\x1b[2J"],
        "reals": ["NaN", "Infinity", "-Infinity", 1.5],
    }


def test_nested_arrays():
    assert metadata_of(GGUF / "nested.gguf")["nested"] == [[1, 2], [3], [["x"]]]


def test_text_that_is_not_utf8(tmp_path):
    keys = [(b"k\xff\0", ARRAY, (STRING, [b"\xc3", b"a\0b"])), ("none", ARRAY, (U8, []))]
    assert metadata_of(save_gguf(tmp_path / "m", keys)) == {"k\ufffd\0": ["\ufffd", "a\0b"], "none": []}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("alignment", [1, 8, 24, 4096])
def test_versions_and_alignments(tmp_path, version, alignment):
    tensors = [tensor("scalar", normal()), tensor("empty", normal(0, 3)), tensor("w", normal(3, 1, 5, 2, 7))]
    path = save_gguf(tmp_path / "no-extension", tensors=tensors, alignment=alignment, version=version)
    index = index_of(path)
    assert index["format"] == "gguf"
    assert [tuple(listed["shape"]) for listed in index["tensors"]] == [each.shape for each in tensors]
    assert [output("cat", path, f"f32/{each.name}") for each in tensors] == [each.data for each in tensors]


def test_an_unknown_type_is_skipped(tmp_path):
    path = save_gguf(tmp_path / "m", tensors=[Tensor("new", (32,), 57, bytes(9)), WEIGHT])
    assert index_of(path)["skipped"] == [{"name": "new", "reason": "ggml type 57 is unknown"}]
    assert output("cat", path, "f32/w") == WEIGHT.data
    assert "type 57" in refusal("ls", save_gguf(path, tensors=[Tensor("new", (32,), 57, bytes(9))]))


def test_a_block_without_a_big_endian_form_is_skipped(tmp_path):
    listing = b"q8_0" + struct.pack(">IQQ", 2, 32, 2)
    data = (GGUF / "big-endian.gguf").read_bytes()
    (tmp_path / "m").write_bytes(data.replace(listing + struct.pack(">I", 8), listing + struct.pack(">I", 6)))
    assert index_of(tmp_path / "m")["skipped"] == [
        {"name": "q8_0", "reason": "q5_0 blocks have no defined big-endian form"}
    ]


def test_every_truncation_is_refused(tmp_path):
    messages = refusals_when_cut((GGUF / "nested.gguf").read_bytes(), tmp_path / "cut.gguf")
    assert all("cut.gguf" in message and "cut short" in message for message in messages[1:])


@pytest.mark.parametrize("name", ["nested.gguf", "big-endian.gguf"])
def test_a_damaged_header_is_served_or_refused(tmp_path, name):
    rng = random.Random(name)
    for _ in range(150):
        data = bytearray((GGUF / name).read_bytes())
        data[rng.randrange(min(len(data), 1000))] = rng.choice((0, 1, 9, 0x80, 0xFF))
        (tmp_path / "m").write_bytes(data)
        result = run("cat", tmp_path / "m", "metadata.json", "index.json")
        assert result.returncode == 0 or (result.returncode, result.stderr.count(b"\n")) == (2, 1)


def nested(depth):
    return struct.pack("<IQ", ARRAY, 1) * (depth - 1) + struct.pack("<IQ", U8, 0)


FAULTS = {
    "version 1 is not": lambda: gguf_bytes(version=1),
    "version 4 is not": lambda: gguf_bytes(version=4),
    "key 'k': value type 13 is unknown": lambda: gguf_bytes([("k", 13, b"")]),
    "key 'k': it stands twice": lambda: gguf_bytes([("k", U8, 1), ("k", U8, 2)]),
    "nested deeper than the limit of 8": lambda: gguf_bytes([("k", ARRAY, nested(9))]),
    "more values than the limit": lambda: gguf_bytes(
        [("k", ARRAY, struct.pack("<IQ", U8, 2**63) + bytes(2**22))]
    ),
    "limit of 48 MiB": lambda: gguf_bytes([("k", STRING, bytes(48 << 20))]),
    "keys are more than the limit": lambda: b"GGUF" + struct.pack("<IQQ", 3, 0, 2**16 + 1),
    "tensors are more than the limit": lambda: b"GGUF" + struct.pack("<IQQ", 3, 2**63, 0),
    "general.alignment is not a number": lambda: gguf_bytes([("general.alignment", STRING, "32")]),
    "general.alignment is not a number from 1": lambda: gguf_bytes([("general.alignment", I32, -32)]),
    "65 axes": lambda: gguf_bytes(tensors=[Tensor("w", (1,) * 65, 0, bytes(4))]),
    "tensor 'huge'": lambda: gguf_bytes(tensors=[Tensor("huge", (2**32, 2**32), 0, bytes(4))]),
    "not whole q8_0 blocks": lambda: gguf_bytes(tensors=[Tensor("w", (2, 16), 8, bytes(34))]),
    "past the end": lambda: gguf_bytes(tensors=[Tensor("w", (1,), 57, bytes(4), 2**64 - 32)]),
    "not aligned to 32": lambda: gguf_bytes(tensors=[Tensor("w", (1,), 0, bytes(4), 4)]),
    "overlap": lambda: gguf_bytes(tensors=[WEIGHT, Tensor("v", (1,), 0, bytes(4), 32)]),
    "two tensors have the name 'w'": lambda: gguf_bytes(tensors=[WEIGHT, WEIGHT]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(tmp_path, cause):
    (tmp_path / "m.gguf").write_bytes(FAULTS[cause]())
    assert cause in refusal("ls", tmp_path / "m.gguf")


def test_a_large_vocabulary(tmp_path):
    tokens = [f"token {number}" for number in range(300_000)]
    path = save_gguf(tmp_path / "m", [("tokens", ARRAY, (STRING, tokens)), ("deep", ARRAY, nested(8))])
    assert metadata_of(path)["tokens"] == tokens


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_split_model_opens_from_any_part(number):
    path = part(GGUF / "split", number)
    assert index_of(path) == index_of(GGUF / "split")
    assert [listed["source"] for listed in index_of(path)["tensors"]] == [
        part(GGUF, 1 + place // 3).name for place in range(9)
    ]
    assert metadata_of(path)["uint8"] == 255


def test_a_missing_part_is_named(split):
    part(split, 1).unlink()
    message = refusal("ls", part(split, 3))
    assert "part 1 of 3 is missing" in message and part(split, 1).name in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda folder: part(folder, 2).read_bytes()[:-100], "cut short"),
        (lambda folder: b"<html>Not found</html>", "not a GGUF file"),
        (lambda folder: part(folder, 3).read_bytes(), "calls itself part 3 of 3, not 2 of 3"),
    ],
)
def test_a_faulty_part_is_named(split, content, cause):
    part(split, 2).write_bytes(content(split))
    message = refusal("ls", part(split, 1))
    assert part(split, 2).name in message and cause in message


def test_parts_of_different_splits(split):
    save_gguf(part(split, 2), [("split.no", U16, 1), ("split.count", U64, 3)], [WEIGHT])
    assert "7 tensors, not 9" in refusal("ls", split)


def test_a_renamed_part(split):
    assert "NAME-00001-of-00003.gguf" in refusal("ls", part(split, 1).rename(split / "model.gguf"))


def test_a_merged_model_is_not_split(tmp_path):
    path = save_gguf(tmp_path / "m", [("split.count", U16, 0), ("split.tensors.count", U32, 5)], [WEIGHT])
    assert output("cat", path, "f32/w") == WEIGHT.data


def test_several_models_in_a_folder_are_listed(split):
    save_gguf(split / "other.gguf", tensors=[WEIGHT])
    assert "other.gguf" in refusal("ls", split)


def test_an_ollama_manifest(tmp_path):
    manifest = save_ollama(
        tmp_path, [("template", "sha256:" + "0" * 64), ("model", f"sha256:{DIGITS}")], BLOBS
    )
    (tmp_path / "link").symlink_to(manifest)
    for path in (manifest, manifest.parent, tmp_path / "link"):
        assert output("cat", path, "f32/w", "models/gguf/stored.gguf") == WEIGHT.data + BLOBS[DIGITS]
    assert run("cat", "latest", "f32/w", cwd=manifest.parent).stdout == WEIGHT.data


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([("model", f"sha256:{DIGITS}/../sha256-{DIGITS}")], "digest is not"),
        ([("model", "sha256:" + "./" * 32)], "digest is not"),
        ([("model", DIGITS)], "digest is not"),
        ([("model", 7)], "digest is not"),
        ([("model", "sha256:" + "0" * 64)], "pull the model again"),
        ([("tensor", f"sha256:{DIGITS}")], "0 GGUF model layers"),
        ([("model", f"sha256:{DIGITS}")] * 2, "2 GGUF model layers"),
        ([("license", " " * 2**20)], "limit of 1 MiB"),
    ],
    ids=range(8),
)
def test_a_faulty_manifest(tmp_path, layers, cause):
    assert cause in refusal("ls", save_ollama(tmp_path, layers, BLOBS))


@pytest.mark.parametrize("magic", [b"ggml", b"ggmf", b"ggjt"])
def test_the_formats_before_gguf_are_named(tmp_path, magic):
    (tmp_path / "ggml-model.bin").write_bytes(magic[::-1] + struct.pack("<8I", *range(1, 9)))
    assert "before GGUF" in refusal("ls", tmp_path)
