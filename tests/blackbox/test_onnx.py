"""ONNX layouts that the onnx package reads but does not write, damaged models, and the probe."""

import json
import os
import struct

import numpy as np
import pytest
from support.checkpoints import normal
from support.expected import assert_mount_matches
from support.limits import capped_refusal, usual_open_files
from support.numpy_arrays import describe_numpy, random_array
from support.onnx_writer import external, field, model_bytes, tensor, typed_layouts, varint
from support.program import FIXTURES, index_of, mounted, output, refusal, refusals_when_cut, run

FLOAT, INT64, FLOAT_DATA, INT64_DATA, RAW_DATA = 1, 7, 4, 7, 9
VALUES = normal(6)


@pytest.fixture
def saved(tmp_path):
    def save(*tensors, **options):
        path = tmp_path / "model" / "model.onnx"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model_bytes(*tensors, **options))
        return path

    return save


def test_typed_fields_packed_unpacked_and_in_pieces(saved):
    layouts = typed_layouts()
    with mounted(saved(*(message for _, message in layouts.values())), "cache=never") as mount:
        assert_mount_matches(mount, {name: describe_numpy(array) for name, (array, _) in layouts.items()})


def test_metadata_and_skipped_initializers():
    path = FIXTURES / "onnx/partly_served.onnx"
    metadata = json.loads(output("cat", path, "metadata.json"))
    assert metadata.pop("ir_version") >= 10 and metadata["opset_import"].pop("ai.onnx") >= 21
    assert metadata == {
        "producer_name": "make_onnx",
        "producer_version": "1",
        "domain": "org.example",
        "model_version": 3,
        "doc_string": "Two\nlines",
        "opset_import": {"com.microsoft": 1},
        "metadata_props": {"language": "fran\u00e7ais", "empty": ""},
    }
    index = index_of(path)
    reasons = {item["name"]: item["reason"] for item in index["skipped"]}
    assert index["format"] == "onnx" and "string" in reasons.pop("words")
    assert "subgraph" in reasons.pop("in_subgraph")
    assert list(reasons) == ["int4", "uint4", "int2", "uint2", "sparse"]
    assert all(name in reason for name, reason in reasons.items())


def test_weights_in_the_constant_nodes_of_a_subgraph_are_listed_as_skipped():
    (skipped,) = index_of(FIXTURES / "onnx/constants_in_subgraph.onnx")["skipped"]
    assert skipped["name"] == "inner" and "subgraph" in skipped["reason"]


def test_unknown_types_and_segments_are_skipped(saved):
    path = saved(tensor("a", 99, [1]), tensor("b", FLOAT, [1], field(3, b"")), tensor("c", FLOAT, [0]))
    reasons = [item["reason"] for item in index_of(path)["skipped"]]
    assert reasons == ["ONNX type 99 is unknown", "it is one segment of a tensor"]


def test_a_cut_anywhere_is_refused(tmp_path):
    messages = refusals_when_cut((FIXTURES / "onnx/small.onnx").read_bytes(), tmp_path / "model.onnx")
    assert all("cut short" in message for message in messages[3:])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (tensor("w", FLOAT, [2], field(RAW_DATA, bytes(7))), "has 7 bytes but its shape [2] needs 8"),
        (tensor("w", FLOAT, [2], field(FLOAT_DATA, bytes(12))), "has 12 bytes"),
        (tensor("w", FLOAT, [2], field(FLOAT_DATA, bytes(6)) * 2), "ends inside a value"),
        (tensor("w", FLOAT, [2], field(FLOAT_DATA, 1) * 2), "damaged"),
        (tensor("w", FLOAT, [2]), "fewer values"),
        (tensor("w", INT64, [1 << 40]), "fewer values"),
        (tensor("w", INT64, [2], field(INT64_DATA, b"\1\2\3")), "more values"),
        (tensor("w", INT64, [2], field(INT64_DATA, b"\1\x80")), "damaged"),
        (tensor("w", INT64, [1], field(INT64_DATA, b"\x80" * 10 + b"\1")), "damaged"),
        (tensor("w", FLOAT, [-1]), "limit of 2^48"),
        (tensor("w", FLOAT, [1] * 65), "limit of 64"),
        (tensor("w", 0, []), "has no type"),
        (tensor("w", FLOAT, [], field(RAW_DATA, 4)), "damaged"),
        (tensor("w", FLOAT, [0], b"\0\0"), "damaged"),
        (tensor("w", FLOAT, [0], b"\x0b"), "damaged"),
        (tensor("w", FLOAT, [0], b"\x4a\x7f"), "damaged"),
        (tensor("w", FLOAT, [0], field(13, field(1, 5))), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_initializer_is_refused(saved, message, cause):
    assert cause in refusal("ls", saved(message))


def test_a_name_that_stands_twice_is_refused(saved):
    assert "'w'" in refusal("ls", saved(*[tensor("w", FLOAT, [0])] * 2))


@pytest.mark.parametrize(("count", "cause"), [(9_999, "more values"), (10_001, "fewer values")])
def test_a_long_field_of_the_wrong_count_gives_no_bytes(saved, count, cause):
    path = saved(tensor("w", INT64, [count], field(INT64_DATA, varint(300) * 10_000)))
    assert cause in refusal("cat", path, "tensors/w")


def test_metadata_past_the_limit_is_refused(saved):
    assert "metadata is past the limit" in capped_refusal("ls", saved(after=field(14, b"") * (1 << 18)))


def test_subgraphs_nest_up_to_the_limit(saved):
    def nested(depth):
        graph = field(5, tensor("inner", FLOAT, [0]))
        for level in range(depth):
            graph = field(1, field(5, field((6, 11)[level % 2], graph)))
        return saved(tensor("w", FLOAT, [0]), after=field(7, graph))

    assert [item["name"] for item in index_of(nested(64))["skipped"]] == ["inner"]
    assert "nested past the limit of 64" in capped_refusal("ls", nested(65))


def test_external_data_in_more_files_than_descriptors(saved):
    path = saved(*(external(str(number), [1], location=str(number)) for number in range(3000)))
    values = normal(3000)
    for number, value in enumerate(values):
        (path.parent / str(number)).write_bytes(value.tobytes())
    result = run("cat", path, *(f"f32/{number}" for number in range(3000)), preexec_fn=usual_open_files)
    assert (result.stderr, result.stdout) == (b"", values.tobytes())


def test_a_folder_of_exports_gives_the_plain_one_or_the_variant(saved):
    for stem in ("model_fp16", "model_quantized", "model"):
        path = saved(tensor(stem, FLOAT, [0]))
        path.rename(path.with_stem(stem))
    assert index_of(path.parent)["tensors"][0]["name"] == "model"
    assert index_of(path.parent, "-o", "variant=fp16")["tensors"][0]["name"] == "model_fp16"


def test_external_data_in_a_subfolder_through_a_link(saved, tmp_path):
    path = saved(external("a", [6], location="data/w", offset="3"), external("b", [1], location="./data/w"))
    (tmp_path / "blob").write_bytes(data := b"abc" + VALUES.tobytes())
    (path.parent / "data").mkdir()
    (path.parent / "data/w").symlink_to(tmp_path / "blob")
    assert output("cat", path.parent, "f32/a", "f32/b") == VALUES.tobytes() + data[:4]
    assert [item["source"] for item in index_of(path)["tensors"]] == ["w", "w"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside"}, "does not stay"),
        ({"location": "sub/../../outside"}, "does not stay"),
        ({"location": "{root}/outside"}, "does not stay"),
        ({"location": "data\0x"}, "not a file's name"),
        ({"location": "x" * 5000}, "not a file's name"),
        ({}, "not a file's name"),
        ({"location": "sub"}, "not a regular file"),
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "absent"}, "absent: No such file"),
        ({"location": "data", "offset": "1"}, "cut short"),
        ({"location": "data", "offset": "-1"}, "not a number"),
        ({"location": "data", "offset": "9" * 20}, "not a number"),
        ({"location": "data", "length": "20"}, "has 20 bytes"),
    ],
)
def test_bad_external_data_is_refused(saved, tmp_path, entries, cause):
    path = saved(external("w", [6], **{key: text.format(root=tmp_path) for key, text in entries.items()}))
    (path.parent / "sub").mkdir()
    os.mkfifo(path.parent / "pipe")
    for file in (tmp_path / "outside", path.parent / "data"):
        file.write_bytes(VALUES.tobytes())
    assert cause in refusal("ls", path)


def test_the_graph_may_lie_past_what_the_probe_sees(saved):
    path = saved(tensor("w", FLOAT, [0]), before=field(6, b"A line.\r\n" * 1000))
    assert index_of(path.rename(path.with_name("download")))["format"] == "onnx"


OTHER_FILES = {
    "sentencepiece": field(1, field(1, b"<unk>") + b"\x15" + struct.pack("<f", 0) + field(3, 2)) * 50,
    "saved_model": field(1, 1) + field(2, field(1, field(4, b"serve")) * 999),
    "tensor": tensor("w", FLOAT, [6], field(RAW_DATA, VALUES.tobytes())),
    "numbers": np.arange(8, 99).tobytes(),
    "noise": b"\x08\x07\x3a\xff\x7f" + random_array("u1", 999).tobytes(),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_protobufs_are_not_claimed(tmp_path, kind):
    (tmp_path / "tokenizer.model").write_bytes(OTHER_FILES[kind])
    assert "not a checkpoint in a known format" in refusal("ls", tmp_path / "tokenizer.model")
