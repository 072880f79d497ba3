"""check and diff against NumPy, and the totals of ls."""

import io
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from support.checkpoints import normal, safetensors_bytes, save_safetensors
from support.inspection import NUMPY_DTYPES, distance, figures, random_bits, report, sightings
from support.program import BINARY, FIXTURES, index_of, output, refusal, run, simd_levels
from support.quantised import parts_of, save_quantised, settings_of

SUFFIX = ".expected.json"
CASES = sorted(str(p.relative_to(FIXTURES)) for p in FIXTURES.rglob("*" + SUFFIX))
HOSTILE = "a b\x1b[2J\n\u202e"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def save(tmp_path):
    """NumPy's own format holds every dtype that it has."""

    def saved(**tensors):
        path = tmp_path / f"{len(os.listdir(tmp_path))}.npz"
        np.savez(path, **tensors)
        return path

    return saved


def lines(status, *args):
    result = run(*args)
    assert (result.returncode, result.stderr) == (status, b"")
    return [" ".join(line.split()) for line in result.stdout.decode().splitlines()]


def with_unknown_dtype(path):
    header = {
        name: {"dtype": dtype, "shape": [1], "data_offsets": [i, i + 1]}
        for i, (name, dtype) in enumerate({"known": "U8", "odd": "F7"}.items())
    }
    path.write_bytes(safetensors_bytes(header, b"ab"))
    return path


@pytest.mark.parametrize("case", CASES)
def test_every_fixture_against_its_npy_files(tmp_path, case):
    checkpoint = FIXTURES / case.removesuffix(SUFFIX)
    options = ["-o", ",".join(json.loads((FIXTURES / case).read_text())["options"])]
    index = index_of(checkpoint, *options)
    output("export", checkpoint, "npy", tmp_path / "npy", *options)
    paths = {
        t["name"]: tmp_path / "npy" / f"{t['path']}.npy" for t in index["tensors"] + index.get("decoded", [])
    }
    arrays = {name: np.load(path) for name, path in paths.items() if path.exists()}
    found = {
        row["name"]: row for row in json.loads(run("check", checkpoint, "--json", *options).stdout)["tensors"]
    }
    for name, values in arrays.items():
        expected = sightings(values)
        assert {key: found.get(name, sightings(np.zeros(1)))[key] for key in expected} == expected, name
    assert all(name in arrays for name, row in found.items() if row["f16_overflow"])
    same = report(1 if index.get("skipped") else 0, "diff", checkpoint, checkpoint, *options)
    assert same["equal"] == len(arrays)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_check_of_random_bits(save, dtype):
    values = random_bits(dtype, 7, 301, 23)
    expected = sightings(values)
    found = report(1 if expected["nan"] else 0, "check", save(t=values))["tensors"]
    assert [{key: row[key] for key in expected} for row in found] == [expected] * any(expected.values())


@pytest.mark.parametrize("threads", [1, 5])
def test_check_finds_the_first_of_each_across_parts(save, threads):
    values = normal(3, 700, 500)
    values[1, 650, 7] = values[1, 650, 9] = values[2, 0, 0] = values[2, 699, 499] = np.nan
    values[2, 600, 499], values[0, 0, 0], values[0, 1, 1], values[2, 1, 1] = -np.inf, 65519, -65520, 1e9
    path = save(fine=normal(5), bad=values, scalar=np.float16("inf"), empty=normal(0, 3))
    assert lines(1, "check", path, "-o", f"threads={threads}") == [
        "NAME DTYPE SHAPE FOUND COUNT FIRST",
        "bad f32 [3,700,500] nan 4 [1,650,7]",
        "bad f32 [3,700,500] inf 1 [2,600,499]",
        "bad f32 [3,700,500] f16_overflow 2 [0,1,1]",
        "scalar f16 [] inf 1 []",
        "# FAILED: 4 tensors read, 1 with NaN, 2 with Inf, 1 too large for f16",
    ]


def test_check_only_reports_large_values_and_unread_files(tmp_path):
    save_safetensors(tmp_path / "model.safetensors", {"t": np.float32([1e6])})
    save_safetensors(tmp_path / "optimizer.pt", {"t": np.float32([np.nan])})
    found = report(0, "check", tmp_path)
    assert (found["ok"], found["checked"], found["unread"]) == (True, 1, ["optimizer.pt"])
    assert lines(0, "check", tmp_path)[2:] == [
        "# not read: optimizer.pt",
        "# ok: 1 tensor read, 1 too large for f16",
    ]


@pytest.mark.parametrize("weights", ["model.safetensors", "unet/model.safetensors"])
def test_check_names_what_it_passed_over_in_subfolders(tmp_path, weights):
    others = ["checkpoint-5/model.safetensors", "state/optimizer.pt", "unet/model.fp16.safetensors"]
    for name in (weights, *others):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save_safetensors(tmp_path / name, {"t": np.float32([1 if name == weights else np.nan])})
    (tmp_path / "state/notes.txt").write_text("no checkpoint")
    assert report(0, "check", tmp_path)["unread"] == report(0, "check", f"{tmp_path}/")["unread"] == others
    assert report(0, "check", tmp_path / weights)["unread"] == []


def test_codes_that_look_like_nan_are_no_finding(tmp_path):
    """With bnb_4bit_quant_storage=bfloat16, four codes share a bf16, and all 16 codes are finite weights."""
    parts = parts_of("bnb-nf4-bf16-storage")
    dtype, codes = parts["layer.weight"]
    parts["layer.weight"] = (dtype, np.resize(np.uint16([0x7FC1, 0xFF80]), codes.shape))
    assert lines(0, "check", save_quantised(tmp_path, settings_of("bnb-nf4-bf16-storage"), parts)) == [
        "# ok: 5 tensors read"
    ]


def test_diff_sees_the_scales_that_no_weight_depends_on(tmp_path):
    for side, scale in (("a", 1), ("b", 3)):
        parts = parts_of("modelopt-fp8") | {"layer.input_scale": np.array(scale, np.float32)}
        save_quantised(tmp_path / side, settings_of("modelopt-fp8"), parts)
    assert lines(1, "diff", tmp_path / "a", tmp_path / "b")[1:] == [
        "layer.input_scale f32 f32 1 1 0 2.000e+00 2.000e+00",
        "# DIFFERENT: 1 tensor equal, 1 changed",
    ]


def test_a_skipped_tensor_is_a_finding(tmp_path):
    path = with_unknown_dtype(tmp_path / "m")
    skipped = [{"name": "odd", "reason": "safetensors dtype 'F7' is unknown"}]
    assert report(1, "check", path)["skipped"] == report(1, "diff", path, path)["skipped_in_b"] == skipped
    assert lines(1, "check", path)[0] == "# skipped: odd: safetensors dtype 'F7' is unknown"
    assert lines(1, "diff", path, path)[0].startswith("# skipped in A: odd: ")


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
def test_a_flipped_bit_in_a_zip_is_a_finding(tmp_path, writer):
    data = io.BytesIO()
    writer(data, hit=normal(300, 500), sound=np.float32([np.nan]))
    good, bad = tmp_path / "good", tmp_path / "bad"
    good.write_bytes(data.getvalue())
    data.getbuffer()[300000] ^= 1
    bad.write_bytes(data.getvalue())
    assert report(1, "check", good)["damaged"] == []
    found = report(1, "check", bad)
    assert found["damaged"][-1]["file"] == str(bad) and "hit.npy" in found["damaged"][-1]["reason"]
    assert "sound" in [row["name"] for row in found["tensors"]]
    assert any(line.startswith("# damaged: ") for line in lines(1, "check", bad))
    if writer is np.savez_compressed:
        assert found["damaged"][0]["name"] == report(1, "diff", good, bad)["damaged"][0]["name"] == "hit"
        assert lines(1, "diff", good, bad)[0].startswith("# damaged: hit: ")


def test_thousands_of_tiny_tensors(tmp_path):
    a = {f"t{i}": np.float32([i, 1]) for i in range(5000)}
    b = a | {f"t{i}": np.float32([i, np.nan]) for i in (0, 2500, 4999)}
    a, b = save_safetensors(tmp_path / "a", a), save_safetensors(tmp_path / "b", b)
    found = report(1, "diff", a, b)
    assert found["equal"] == 4997
    for rows in (found["changed"], report(1, "check", b)["tensors"]):
        assert [row["name"] for row in rows] == ["t0", "t2500", "t4999"]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_diff_of_every_pair_of_dtypes(save, dtype):
    def values(kind, seed):
        return (np.abs(normal(4500, seed=seed)) * 3 * (1 + 1j if kind[0] == "c" else 1)).round(1).astype(kind)

    a, b = (
        {other: values(dtype, 1) for other in NUMPY_DTYPES},
        {other: values(other, 2) for other in NUMPY_DTYPES},
    )
    rows = report(1, "diff", save(**a), save(**b))["changed"]
    assert len(rows) == len(NUMPY_DTYPES)
    for row in rows:
        assert figures(row) == pytest.approx(distance(a[row["name"]], b[row["name"]]), rel=1e-12)
    assert [row["rel_l2"] for row in rows] == sorted((row["rel_l2"] for row in rows), reverse=True)


@pytest.mark.parametrize(("atol", "rtol"), [(0, 0), (1e-3, 0), (0, 1e-2), (5e-4, 5e-3)])
def test_diff_with_tolerances_at_every_level(save, atol, rtol):
    a = normal(700, 1001)
    b = a + normal(700, 1001, seed=1) * 1e-3
    a[5, :4], b[5, :4], b[600, 0] = (np.nan, np.inf, np.inf, np.nan), (np.nan, np.inf, -np.inf, 0), np.nan
    command = ("diff", save(t=a), save(t=b), "--atol", atol, f"--rtol={rtol}")
    options = [f"simd={level},threads={threads}" for level in simd_levels() for threads in (1, 3)]
    first, *others = (report(1, *command, "-o", option) for option in options)
    assert others == [first] * len(others)
    assert figures(first["changed"][0]) == pytest.approx(distance(a, b, atol, rtol), rel=1e-12)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_diff_of_every_pair_of_special_values(save, dtype):
    special = np.array([np.nan, np.inf, -np.inf, 0, 1, -2], dtype)
    a, b = np.random.default_rng(0).choice(special, (2, 9001))
    [row] = report(1, "diff", save(t=a), save(t=b), "--rtol", 1)["changed"]
    assert figures(row) == pytest.approx(distance(a, b, rtol=1), rel=1e-12)


def test_equal_values_are_the_same_whatever_holds_them(save):
    values = np.float16([np.nan, np.inf, -np.inf, 0, 1.5])
    other = np.float64([-np.nan, np.inf, -np.inf, -0.0, 1.5])
    a, b = save(t=values, n=np.int8([3]), e=normal(0)), save(n=np.complex64([3]), t=other, e=normal(0))
    assert lines(0, "diff", a, b) == ["# same: 3 tensors equal"]
    assert report(0, "diff", save(t=values), save(t=values + np.float16(0.25)), "--atol", 0.25)["same"]


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        (np.int64(2**62), np.int64(2**62 + 1), 1),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 4), 3),
        (np.int64(-1), np.uint64(2**64 - 1), 2**64),
        (np.int8(5), np.uint32(6), 1),
    ],
)
def test_integers_compare_exactly_whatever_the_tolerance(save, a, b, error):
    [row] = report(1, "diff", save(t=a), save(t=b), "--rtol", 0.5, "--atol", 9)["changed"]
    assert (row["changed"], row["max_abs"]) == (1, error)


def test_an_integer_differs_from_the_float_nearest_to_it(save):
    a, b = save(t=np.int64([2**53 + 1, 2**60])), save(t=np.float64([2**53, 2**60]))
    [row] = report(1, "diff", a, b)["changed"]
    assert (row["changed"], row["max_abs"]) == (1, 1)


@pytest.mark.parametrize("size", [2.0**-1000, 2.0**-530, 2.0**1000])
def test_relative_error_of_extreme_f64(save, size):
    a, b = normal(5000, dtype="f8"), normal(5000, seed=1, dtype="f8")
    [row] = report(1, "diff", save(t=a * size), save(t=b * size))["changed"]
    assert row["rel_l2"] == pytest.approx(distance(a, b)["rel_l2"], rel=1e-12)


def test_diff_lists_the_worst_first_and_then_the_unmatched(save):
    one = np.float32([1, 1])
    a = save(small=one, large=one, zero=0 * one, nan=one, same=one, turned=normal(2, 3), old=one)
    b = save(
        new=one,
        small=one * 1.25,
        large=one * 3,
        zero=one,
        nan=np.float32([1, np.nan]),
        same=one,
        turned=normal(3, 2),
    )
    assert lines(1, "diff", a, b) == [
        "NAME A B ELEMENTS CHANGED NAN_INF MAX_ABS REL_L2",
        "nan f32 f32 2 1 1 0.000e+00 0.000e+00",
        "zero f32 f32 2 2 0 1.000e+00 inf",
        "large f32 f32 2 2 0 2.000e+00 2.000e+00",
        "small f32 f32 2 2 0 2.500e-01 2.500e-01",
        "# reshaped: turned: [2,3] in A, [3,2] in B",
        "# only in A: old",
        "# only in B: new",
        "# DIFFERENT: 1 tensor equal, 4 changed, 1 reshaped, 1 only in A, 1 only in B",
    ]
    found = report(1, "diff", a, b)
    assert (found["only_in_a"], found["only_in_b"], found["changed"][1]["rel_l2"]) == (
        ["old"],
        ["new"],
        "Infinity",
    )
    assert found["reshaped"] == [{"name": "turned", "shape_a": [2, 3], "shape_b": [3, 2]}]


def test_each_side_has_its_own_key(save):
    both, bare = save(**{"model.w": normal(3), "ema.w": normal(3, seed=1)}), save(w=normal(3))
    assert report(0, "diff", both, bare, "--key-a", "model")["equal"] == 1
    assert report(0, "diff", bare, both, "--key-b", "model")["equal"] == 1
    assert report(0, "diff", both, both, "-o", "key=ema")["equal"] == 1
    for options in (("-o", "key=ema", "--key-a=model"), ("--key-b=model", "-o", "key=ema")):
        assert report(1, "diff", both, both, *options)["changed"][0]["name"] == "w"


def test_refusals(save, tmp_path):
    path = save(t=normal(1))
    for value in ("-1", "nan", "inf", "1e-3x", ""):
        assert f"--atol {value}: it takes a number" in refusal("diff", path, path, "--atol", value)
    assert "--key-b : it needs a value" in refusal("diff", path, path, "--key-b=")
    assert "--rtol does not apply" in refusal("check", path, "--rtol", 1)
    assert "usage: ckptfs diff A B" in refusal("diff", path)
    assert "absent" in refusal("diff", path, tmp_path / "absent")


def test_names_cannot_act_on_a_terminal(tmp_path):
    a = save_safetensors(tmp_path / "a", {HOSTILE: np.float32([1]), HOSTILE + "2": normal(1)})
    b = save_safetensors(tmp_path / "b", {HOSTILE: np.float32([np.nan])})
    for command in (("check", b), ("diff", a, b)):
        text = lines(1, *command)
        assert text[1].startswith(r"a\x20b\x1b[2J\x0a\xe2\x80\xae f32 ")
        assert all(line.isascii() and line.isprintable() for line in text)
    assert report(1, "check", b)["tensors"][0]["name"] == HOSTILE


def test_a_terminal_gets_a_progress_bar(save):
    path = save(t=normal(1000))
    for command in (["check", path], ["diff", path, path]):
        ours, theirs = pty.openpty()
        subprocess.run([BINARY, *command], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
        assert b"% of " in os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)


def test_ls_has_totals_that_awk_passes_over(tmp_path):
    tensors = {"#a": normal(10, 20), "b": normal(5, dtype="f2"), "c": normal(100)}
    path = save_safetensors(tmp_path / "m", tensors)
    assert output("ls", path).decode().splitlines() == [
        "NAME   DTYPE  SHAPE    BYTES",
        "\\x23a  f32    [10,20]    800",
        "b      f16    [5]         10",
        "c      f32    [100]      400",
        "# f32:   2 tensors  300 parameters  1200 bytes",
        "# f16:   1 tensor     5 parameters    10 bytes",
        "# total: 3 tensors  305 parameters  1210 bytes",
    ]
    program = '{bytes += $4} $2 == "f32" {rows++} END {print bytes, rows}'
    assert subprocess.check_output(["awk", program], input=output("ls", path)) == b"1210 2\n"
