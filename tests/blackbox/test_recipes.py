"""The grammar of recipes, their maps, and the refusal of every mistake."""

import json
import os

import numpy as np
import pytest
from support.checkpoints import normal, safetensors_bytes, save_safetensors
from support.program import mounted, output, refusal
from support.reading import read_every_way
from support.recipes import save_recipe

INF, NAN = float("inf"), float("nan")
TENSORS = {f"h.{i}.w": normal(2, 32, seed=i) for i in (10, 2, 1)}
TENSORS |= {"half": normal(2, 32, dtype="f2"), "wide": normal(2, 48), "ids": np.arange(64).reshape(2, 32)}
TENSORS |= {"scalar": np.float32(3), "empty": normal(0, 4), "h.*": normal(1)}


@pytest.fixture
def model(tmp_path):
    return save_safetensors(tmp_path / "model", TENSORS)


def laid_out(model, *segments):
    recipe = save_recipe(model.with_name("recipe.json"), {"out": segments})
    return output("cat", model, "recipes/out", "-o", f"recipe={recipe}")


def refused(model, files):
    return refusal("ls", model, "-o", f"recipe={save_recipe(model.with_name('recipe.json'), files)}")


def test_a_file_is_its_segments_and_the_map_says_where(model, tmp_path):
    segments = [{"values": [7, -3], "dtype": "i16"}, {"align": 6}, {"align": 3}, {"tensor": "h.*.w"}]
    segments += [
        {"fill": 1.5, "count": 300001, "dtype": "f16"},
        {"concat": ["half", "wide"], "axis": 1, "dtype": "f32"},
    ]
    segments += [{"tensor": "scalar"}, {"tensor": "empty", "permute": [1, 0]}, {"tensor": "h.*"}]
    arrays = [np.array([7, -3], "i2"), np.zeros(2, "u1"), np.zeros(0, "u1")]
    arrays += [*(TENSORS[f"h.{i}.w"] for i in (1, 2, 10)), np.full(300001, 1.5, "f2")]
    arrays += [np.hstack([TENSORS["half"], TENSORS["wide"]]), TENSORS["scalar"], normal(4, 0), TENSORS["h.*"]]
    first, second = save_recipe(tmp_path / "1", {"a.bin": segments}), save_recipe(tmp_path / "2", {"b": []})
    with mounted(model, f"recipe={first}", f"recipe={second}") as mount:
        assert sorted(os.listdir(mount / "recipes")) == ["a.bin", "a.bin.map.json", "b", "b.map.json"]
        assert (mount / "recipes/b").read_bytes() == b""
        data = read_every_way(mount / "recipes/a.bin")
        mapped = json.loads(read_every_way(mount / "recipes/a.bin.map.json"))
    assert data == b"".join(array.tobytes() for array in arrays)
    assert (mapped["file"], mapped["bytes"]) == ("a.bin", len(data))
    for row, array in zip(mapped["segments"], arrays, strict=True):
        assert (row["dtype"], row["shape"]) == (f"{array.dtype.kind}{array.itemsize * 8}", list(array.shape))
        assert data[row["offset"] :][: row["length"]] == array.tobytes()
    assert (mapped["segments"][5]["name"], mapped["segments"][7]["parts"]) == ("h.10.w", ["half", "wide"])


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [("*.1*w", [1, 10]), ("h**0*", [10]), ("*.*.*", [1, 2, 10]), ("h.1*.w", [1, 10]), ("*2.w", [2])],
)
def test_patterns(model, pattern, matched):
    assert laid_out(model, {"tensor": pattern}) == b"".join(TENSORS[f"h.{i}.w"].tobytes() for i in matched)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_integers_reach_their_limits_and_no_further(model, dtype):
    limits, name = np.iinfo(dtype), f"{dtype[0]}{8 * int(dtype[1])}"
    values = [int(limits.min), int(limits.max), 1e2]
    assert laid_out(model, {"values": values, "dtype": name}) == np.array([*values[:2], 100], dtype).tobytes()
    for wrong in values[0] - 1, values[1] + 1, 1.5, "1", None, True:
        assert f"{name} cannot hold" in refused(model, {"f": [{"values": [0, wrong], "dtype": name}]})


FLOATS = [0.1, -0.0, 65519, 1 + 2**-11 + 2**-40, 1e-7, INF, -INF]


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("f64", [*FLOATS, 10**30], np.array([*FLOATS, 1e30], "f8").tobytes()),
        ("f32", [*FLOATS, NAN], np.array([*FLOATS, NAN], "f4").tobytes()),
        ("f16", FLOATS, np.array(FLOATS, "f2").tobytes()),
        ("bf16", [1, 1 + 2**-8, -INF], bytes.fromhex("803f 803f 80ff")),
        ("c64", [1, [2, -3]], np.array([1, 2 - 3j], "c8").tobytes()),
        ("c128", [[0.1, 2]], np.array([0.1 + 2j]).tobytes()),
        ("bool", [True, False, 1, 0], bytes([1, 0, 1, 0])),
        ("f8_e4m3", [448, 1.0625, 1.1875, -0.0, -1e-9, NAN], bytes.fromhex("7e 38 3a 80 80 7f")),
        ("f8_e5m2", [1, -INF], bytes.fromhex("3c fc")),
        ("f8_e8m0", [1, 0.25], bytes([127, 125])),
        ("f4_e2m1", [0.5, -6, 2.5, 1], bytes.fromhex("f1 24")),
        ("f6_e2m3", [1, 0, 0, -7.5], bytes.fromhex("08 00 fc")),
    ],
)
def test_literals(model, dtype, values, expected):
    assert laid_out(model, {"values": values, "dtype": dtype}) == expected


def test_whole_numbers_may_have_a_point(model):
    segments = [{"fill": 1, "count": 1e1, "dtype": "u8"}, {"align": 16.0}]
    segments += [{"tensor": "half", "slice": [[1.0, 2.0]], "reshape": [4.0, -1.0], "permute": [1.0, 0.0]}]
    assert laid_out(model, *segments) == b"\1" * 10 + bytes(6) + TENSORS["half"][1].reshape(4, 8).T.tobytes()


def test_a_fill_of_nibbles(model):
    assert laid_out(model, {"fill": 6, "count": 6, "dtype": "f4_e2m1"}) == b"\x77" * 3


@pytest.mark.parametrize(
    ("segment", "cause"),
    [
        ({"tensor": "hlaf"}, "no tensor is named 'hlaf'; the nearest are: half"),
        ({"tensor": "h.*.weight"}, "no tensor matches 'h.*.weight'; the nearest are: h."),
        ({"tensor": 3}, "as a string"),
        ({"tensr": "half"}, "'tensr' is unknown here; the nearest are: tensor"),
        ({"tensor": "half", "dtyp": "f32"}, "the nearest are: dtype"),
        ({"tensor": "half", "count": 1}, "'count' is unknown here"),
        ({"tensor": "half", "dtype": "float32"}, "'float32' is unknown; the nearest are: f32"),
        ({"tensor": "half", "dtype": 32}, "must be a string"),
        ({"tensor": "half", "dtype": "f32\0"}, "must be a string"),
        ({"tensor": "half", "dtype": "i32"}, "'half': f16 has no conversion to i32"),
        (
            {"tensor": "wide", "dtype": "q8_0"},
            "'wide': its row length 48 is no multiple of the q8_0 block size 32",
        ),
        ({"tensor": "ids", "dtype": "q8_0"}, "only floating-point"),
        ({"tensor": "half", "align": 8}, "exactly one of"),
        ({}, "exactly one of"),
        ("half", "exactly one of"),
        (
            {"tensor": "half", "slice": [[0, 3]]},
            "'half' as [2,32]: axis 0: \"slice\" has 3, which is outside 0 to 2",
        ),
        ({"tensor": "half", "slice": [None, [5, 4]]}, "outside 5 to 32"),
        ({"tensor": "half", "slice": [[-1, 1]]}, "has -1"),
        ({"tensor": "half", "slice": [0, 1]}, "[start, stop]"),
        ({"tensor": "half", "slice": [None] * 3}, "3 ranges for 2 axes"),
        ({"tensor": "half", "slice": "0:1"}, "must be a list"),
        ({"tensor": "half", "reshape": [-1, -1]}, "more than one -1"),
        ({"tensor": "half", "reshape": [-1, 5]}, "a multiple of 5 elements, and there are 64"),
        ({"tensor": "half", "reshape": [-1, 0]}, "a multiple of 0"),
        ({"tensor": "half", "reshape": [63]}, "63 elements, and there are 64"),
        ({"tensor": "half", "reshape": [2**40, 2**40]}, "limit of 2^48"),
        ({"tensor": "half", "reshape": [1] * 65}, "limit of 64"),
        ({"tensor": "half", "permute": [0]}, "lists 1 axes, and there are 2"),
        ({"tensor": "half", "permute": [0, 0]}, "axis 0 twice"),
        ({"tensor": "half", "permute": [0, 2]}, "outside 0 to 1"),
        ({"concat": []}, "at least one"),
        ({"concat": "half"}, "at least one"),
        ({"concat": ["h.1.w", "wide"]}, "'wide' is [2,48] and 'h.1.w' is [2,32]"),
        ({"concat": ["h.1.w", "half"]}, "'half' is f16 and 'h.1.w' is f32"),
        ({"concat": ["h.1.w", "ids"], "dtype": "q8_0"}, "'ids': i64 has no conversion to q8_0"),
        ({"concat": ["wide", "wide"], "dtype": "q8_0"}, "'wide': its row length 48"),
        ({"concat": ["half"], "axis": 2}, "outside 0 to 1"),
        ({"concat": ["scalar"]}, "is a scalar"),
        ({"concat": ["half"] * 4097}, "limit of 4096"),
        ({"values": [1]}, 'need a scalar "dtype"'),
        ({"values": [1], "dtype": "q8_0"}, 'need a scalar "dtype"'),
        ({"values": 1, "dtype": "u8"}, "must be a list"),
        ({"values": [65520], "dtype": "f16"}, "f16 cannot hold the value 65520"),
        ({"values": [1e39], "dtype": "f32"}, "f32 cannot hold"),
        ({"values": ["1.5"], "dtype": "f32"}, "f32 cannot hold"),
        ({"values": [500], "dtype": "f8_e4m3"}, "cannot hold"),
        ({"values": [INF], "dtype": "f8_e4m3"}, "cannot hold"),
        ({"values": [0], "dtype": "f8_e8m0"}, "cannot hold"),
        ({"values": [2], "dtype": "bool"}, "cannot hold"),
        ({"values": [1], "dtype": "f4_e2m1"}, "inside a byte"),
        ({"fill": 1, "count": 3, "dtype": "f4_e2m1"}, "inside a byte"),
        ({"fill": 256, "count": 1, "dtype": "u8"}, "u8 cannot hold the value 256"),
        ({"fill": 0, "dtype": "u8"}, '"count" needs an integer'),
        ({"fill": 0, "count": -1, "dtype": "u8"}, '"count" has -1'),
        ({"align": 1.5}, '"align" needs an integer'),
        ({"align": 0}, "outside 1 to"),
    ],
)
def test_a_wrong_segment_is_named(model, segment, cause):
    message = refused(model, {"good": [], "bad": [{"align": 4}, segment]})
    assert "recipe.json: line " in message
    assert "file 'bad', segment 2: " in message
    assert cause in message


def test_splitting_blocks_needs_a_dtype(tmp_path):
    header = {"w": {"dtype": "F4", "shape": [2, 2], "data_offsets": [0, 2]}}
    header["lost"] = {"dtype": "Q99", "shape": [1], "data_offsets": [2, 3]}
    model = tmp_path / "model"
    model.write_bytes(safetensors_bytes(header, b"123"))
    assert "splits its f4_e2m1 blocks" in refused(model, {"f": [{"tensor": "w", "permute": [1, 0]}]})
    assert "'lost' is skipped" in refused(model, {"f": [{"tensor": "*"}]})


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1,\n "files": {"a": [}}', "line 2, column 18"),
        (
            '{"version": 1,\n "files": {"é": [{"align": 1}, {"tensor": "half", "dtype": "x"}]}}',
            "line 2, column 51",
        ),
        ('{"version": 1, "files": {\n"a": [],\n "b": [\n\n  {"fill": 0}]}}', "line 5, column 3: file 'b'"),
        ('{"version": 1, "files": {"a": [],\n  "b": 3}}', "line 2, column 3: file 'b': it must be a list"),
        ('{"version": 1, "files": {"a": [], "a": []}}', "duplicate"),
        ('{"version": 2, "files": {"a": []}}', 'line 1, column 2: "version" must be 1'),
        (
            '{"version": 1,\n"file": {}}',
            "line 2, column 1: the key 'file' is unknown here; the nearest are: files",
        ),
        ('{"version": 1, "files": {}}', "at least one file"),
        ("[]", "a recipe is an object"),
        ("", "invalid JSON"),
    ],
)
def test_a_mistake_has_its_line_and_column(model, tmp_path, start, newline, text, cause):
    (tmp_path / "r").write_bytes((start + text.replace("\n", newline)).encode())
    assert cause in refusal("ls", model, "-o", f"recipe={tmp_path / 'r'}")


@pytest.mark.parametrize("name", ["", "..", "../index.json", "/a", "a/b", "a\\b", "a\n", "a.", "a" * 241])
def test_a_name_stays_in_the_folder(model, name):
    assert "a file's name has" in refused(model, {name: []})


def test_limits_and_clashes(model, tmp_path):
    assert "already recipes/a.map.json" in refused(model, {"a": [], "a.map.json": []})
    assert "limit of 1024" in refused(model, {f"f{i}": [] for i in range(1025)})
    assert "limit of 2^62" in refused(model, {"f": [{"fill": 0, "count": 2**48, "dtype": "c128"}] * 1025})
    assert "limit of 8 MiB" in refused(model, {"f": [{"tensor": "x" * 2**23}]})
    many = save_safetensors(tmp_path / "many", {f"{i}{'x' * 4000}": normal(1) for i in range(1000)})
    assert "limit of 2 GiB" in refused(many, {"f": [{"tensor": "*999x*"}] * 1000})
    many = save_safetensors(tmp_path / "many", {f"{i}": normal(1) for i in range(1000)})
    assert "limit of 32 MiB" in refused(many, {"f": [{"tensor": "*"}] * 1100})
    assert "presets are llama2c and llmc" in refusal("ls", model, "-o", "recipe=llama2")
    assert "-o recipe=" in refusal("cat", model, "recipes/llama2c.bin")


def test_a_recipes_permissions_are_not_the_mounts(model, tmp_path):
    recipe = save_recipe(tmp_path / "r", {"a": []})
    for model_mode, recipe_mode in (0o644, 0o600), (0o600, 0o666):
        model.chmod(model_mode)
        recipe.chmod(recipe_mode)
        with mounted(model, f"recipe={recipe}") as mount:
            assert (mount / "recipes/a").stat().st_mode & 0o777 == model_mode & 0o444
