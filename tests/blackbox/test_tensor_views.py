"""npy/, text/, stats/ and images/, against NumPy and Pillow."""

import io
import json
import math
import os
import statistics
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from support.checkpoints import normal, safetensors_bytes, save_safetensors
from support.inspection import NUMPY_DTYPES, random_bits, sightings, strict_json
from support.program import FIXTURES, mounted, output, refusal, simd_levels
from support.reading import read_every_way

SUFFIX = ".expected.json"
NAN_COLOUR, INF_COLOUR, HIGH_OUTLIER, LOW_OUTLIER = (0, 200, 0), (255, 0, 255), (50, 0, 0), (0, 0, 60)
WHITE = (255, 255, 255)
FILES = {"npy": "npy/{}.npy", "text": "text/{}.csv", "stats": "stats/{}.json", "images": "images/{}.png"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_text_holds(text, values):
    lines = text.splitlines()
    assert len(lines) == (values.size and math.prod(values.shape[:-1]))
    cells = [cell for line in lines for cell in line.split(b",")]
    assert len(set(map(len, lines))) <= 1 and len(set(map(len, cells))) <= 1
    if values.dtype.kind == "f":
        read = np.array([float(cell) for cell in cells]).astype(values.dtype)
        assert read[~np.isnan(read)].tobytes() == values[~np.isnan(values)].tobytes()
        assert np.array_equal(np.isnan(read), np.isnan(values).ravel())
    else:
        assert [int(cell) for cell in cells] == values.ravel().tolist()


def assert_stats_hold(stats, values):
    finite = values[np.isfinite(values)].astype(np.float64)
    counts = {key: count for key, count in sightings(values).items() if not key.startswith("first")}
    counts |= {"shape": list(values.shape), "count": values.size, "zeros": (values == 0).sum()}
    assert {key: stats[key] for key in counts} == counts
    assert sum(stats["histogram"]) == finite.size
    if finite.size == 0:
        assert [stats[key] for key in ("min", "max", "mean", "std")] == [None] * 4
        return
    assert (stats["min"], stats["max"]) == (finite.min(), finite.max())
    # NumPy's own sums overflow on the largest f64 values.
    scale = 2.0 ** (np.frexp(np.abs(finite).max())[1] - 1)
    assert stats["mean"] / scale == pytest.approx((finite / scale).mean(), rel=1e-11, abs=1e-15)
    assert stats["std"] / scale == pytest.approx((finite / scale).std(), rel=1e-11, abs=1e-15)
    if np.isfinite(np.ptp(finite) * 32) and (np.ptp(finite) > 1e-12 * scale or scale < 1e12):
        assert stats["histogram"] == np.histogram(finite, np.histogram_bin_edges(finite, 32))[0].tolist()


def decoded(png):
    Image.open(io.BytesIO(png)).verify()
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))
    assert min(pixels.shape[:2]) >= 32 and max(pixels.shape[:2]) <= 1024
    return pixels


def where(pixels, colour):
    return (pixels == colour).all(axis=-1)


def assert_views_hold(mount, path, values):
    files = {view: mount / pattern.format(path) for view, pattern in FILES.items()}
    for loaded in (np.load(io.BytesIO(read_every_way(files["npy"]))), np.load(files["npy"], mmap_mode="r")):
        assert (loaded.dtype, loaded.shape) == (values.dtype, values.shape)
        assert loaded.tobytes() == values.tobytes()
    del loaded
    if values.dtype.kind == "c":
        assert [view for view, file in files.items() if file.exists()] == ["npy"]
        return
    assert_text_holds(read_every_way(files["text"]), values)
    assert_stats_hold(strict_json(read_every_way(files["stats"])), values)
    pixels = decoded(read_every_way(files["images"]))
    assert where(pixels, NAN_COLOUR).any() == np.isnan(values).any()


def numpy_type(dtype):
    if dtype == "bool":
        return np.dtype(bool)
    native = dtype[1:] in ("8", "16", "32", "64", "128")
    return np.dtype(f"{dtype[0]}{int(dtype[1:]) // 8}") if native else None


@pytest.mark.parametrize("case", sorted(str(p.relative_to(FIXTURES)) for p in FIXTURES.rglob("*" + SUFFIX)))
def test_every_fixture(case):
    """test_fixtures.py holds tensors/ and f32/ to the real readers, so they can stand for them here."""
    options = json.loads((FIXTURES / case).read_text())["options"]
    with mounted(FIXTURES / case.removesuffix(SUFFIX), *options) as mount:
        index = mount.index()
        parts = {part for weight in index.get("decoded", []) for part in weight["parts"]}
        shown = [t for t in index["tensors"] if t["name"] not in parts] + index.get("decoded", [])
        listed = set(os.listdir(mount / "npy"))
        assert listed or index.get("skipped") or not shown
        for tensor in (t for t in shown if t["path"] + ".npy" in listed):
            dtype = numpy_type(tensor.get("dtype", "decoded"))
            folder, dtype = ("f32", np.float32) if dtype is None else ("tensors", dtype)
            values = np.frombuffer((mount / folder / tensor["path"]).read_bytes(), dtype)
            assert_views_hold(mount, tensor["path"], values.reshape(tensor["shape"]))


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPY_DTYPES if dtype != "c16"])
def test_every_shape_of_random_bits(tmp_path, dtype):
    shapes = [(), (1,), (7,), (0,), (3, 0), (0, 3), (5, 1), (33, 131), (2, 3, 4, 5), (1,) * 29 + (2,)]
    tensors = {f"t{i}": random_bits(dtype, *shape, seed=i) for i, shape in enumerate(shapes)}
    if np.dtype(dtype).kind in "iu":
        tensors["ends"] = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 9, 10], dtype)
    with mounted(save_safetensors(tmp_path / "m", tensors)) as mount:
        for name, values in tensors.items():
            assert_views_hold(mount, name, values)


@pytest.fixture
def view(tmp_path):
    def read(name, values, *options):
        return output(
            "cat", save_safetensors(tmp_path / "m", {"t": values}), FILES[name].format("t"), *options
        )

    return read


def test_text_round_trips_every_f16_and_bf16(view):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256)
    assert_text_holds(view("text", bits.view(np.float16)), bits.view(np.float16).astype(np.float32))
    assert_text_holds(view("text", ("BF16", bits)), (bits.astype(np.uint32) << 16).view(np.float32))


def test_text_of_f64_is_correctly_rounded(view):
    powers = np.array([float(f"1e{n}") for n in range(-323, 309)] + [2.0**n for n in range(-1074, 1024)])
    ties = np.arange(1, 2000, 2) / 2**22 + 0.5
    edges = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), ties, [-0.0, np.finfo("f8").max]]
    values = np.concatenate([random_bits("f8", 100000), *edges, [np.inf, -np.inf]])
    text = view("text", values)
    assert_text_holds(text, values)
    digits = [cell.split("e")[0].strip() for cell in text.decode().split(",")]
    assert digits == [f"{value:.16e}".split("e")[0] for value in values]


def test_numpy_loads_text(view):
    values = random_bits("f4", 300, 301)
    loaded = np.loadtxt(io.BytesIO(view("text", values)), np.float32, delimiter=",")
    assert np.array_equal(loaded, values, equal_nan=True)


def test_sizes_and_ends_of_a_huge_tensor_need_no_pass(tmp_path):
    """A terabyte of holes, which no test could wait for."""
    side, path = 1 << 19, tmp_path / "huge"
    header = {"t": {"dtype": "F32", "shape": [side, side], "data_offsets": [0, 4 * side * side]}}
    path.write_bytes(safetensors_bytes(header))
    os.truncate(path, path.stat().st_size + 4 * side * side)
    with mounted(path) as mount:
        assert all((mount / pattern.format("t")).stat().st_size for pattern in FILES.values())
        with (mount / "text/t.csv").open("rb") as file:
            assert file.read(16) == b" 0.00000000e+00,"
            assert file.seek(-16, os.SEEK_END) == 16 * side * side - 16
            assert file.read() == b" 0.00000000e+00\n"


HARD_VALUES = {
    "far from zero": 1e9 + normal(9000, dtype="f8") * 1e-3,
    "an outlier first": np.concatenate([[1e8], normal(9000, dtype="f8")]),
    "huge": normal(5000, dtype="f8") * 4e307,
    "tiny": normal(5000, dtype="f8") * 1e-300,
    "subnormal": normal(5000, dtype="f8") * 1e-310,
    "constant": np.full(5000, 0.1),
    "negative": -1e6 + normal(5000),
}


@pytest.mark.parametrize("name", HARD_VALUES)
def test_mean_and_std_against_exact_arithmetic(view, name):
    exact = [Fraction(value) for value in HARD_VALUES[name].tolist()]
    stats = strict_json(view("stats", HARD_VALUES[name]))
    assert stats["mean"] == pytest.approx(float(statistics.mean(exact)), rel=1e-11, abs=0)
    assert stats["std"] == pytest.approx(statistics.pstdev(exact), rel=1e-11, abs=0)
    assert sum(stats["histogram"]) == len(exact) and (name != "huge" or all(stats["histogram"][8:24]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_bytes_do_not_depend_on_level_or_threads(tmp_path, dtype):
    values = normal(1201, 701, dtype=dtype) / 3
    values[0, :9], values[700, 3], values[900:910] = -0.0, np.inf, np.nan
    path = save_safetensors(tmp_path / "m", {"t": values})
    options = [f"simd={level},threads={threads}" for level in simd_levels() for threads in (1, 2, 7)]
    for file in ("images/t.png", "stats/t.json"):
        [data] = {output("cat", path, file, "-o", option) for option in options}
    assert_stats_hold(strict_json(data), values)


def test_stats_of_more_parts_than_are_held_at_once(tmp_path):
    count, path = (1 << 28) + 5, tmp_path / "m"
    with path.open("wb") as file:
        file.write(
            safetensors_bytes({"t": {"dtype": "I8", "shape": [count], "data_offsets": [0, count]}}, b"\x03")
        )
        file.seek(count - 2, os.SEEK_CUR)
        file.write(b"\xff")
    stats = strict_json(output("cat", path, "stats/t.json"))
    assert (stats["min"], stats["max"], stats["zeros"]) == (-1, 3, count - 2)
    assert (stats["mean"], stats["std"]) == pytest.approx((2 / count, math.sqrt(10 / count)), rel=1e-8, abs=0)


def test_image_is_blue_white_red_and_enlarged(view):
    pixels = decoded(view("images", np.array([[-2, -1, 0], [1, 2, np.nan]], "f4"))).astype(int)
    cells = pixels[::64, ::64]
    assert np.array_equal(pixels, cells.repeat(64, 0).repeat(64, 1))
    redness = (cells[..., 0] - cells[..., 2]).ravel()
    assert redness[0] < redness[1] < 0 < redness[3] < redness[4]
    assert (tuple(cells[0, 2]), tuple(cells[1, 2])) == (WHITE, NAN_COLOUR)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1), ("f8", 1e-200), ("f8", 1e200)])
def test_one_odd_element_in_millions_shows_and_changes_nothing_else(view, dtype, size):
    values = normal(2048, 3071, dtype=dtype) * size
    before = decoded(view("images", values))
    planted = {
        (100, 3070): NAN_COLOUR,
        (2047, 0): INF_COLOUR,
        (999, 1000): HIGH_OUTLIER,
        (50, 50): LOW_OUTLIER,
    }
    for place, value in zip(planted, (np.nan, -np.inf, 1e30 * size, -1e3 * size), strict=True):
        values[place] = value
    after = decoded(view("images", values))
    marked = np.zeros((1024, 1024), bool)
    for (row, column), colour in planted.items():
        mark = where(after, colour)
        assert mark[row // 2, column // 3] and mark.sum() > 30
        assert np.abs(np.argwhere(mark) - (row // 2, column // 3)).max() < 11
        marked |= mark
    assert np.array_equal(after[~marked], before[~marked])
    assert len(np.unique(after[..., 1])) > 60


def test_only_the_largest_of_many_outliers_gets_a_ring(view):
    values = normal(600, 600)
    values[7], values[300, 300] = 100, 1000
    marks = where(decoded(view("images", values)), HIGH_OUTLIER)
    assert marks[:100].sum() == 600 and marks[290:311, 290:311].sum() > 30


@pytest.mark.parametrize(
    ("shape", "size"), [((600, 3, 15, 15), (600, 675)), ((1, 2, 300, 700), (600, 700)), ((3000,), (32, 1000))]
)
def test_image_axes(view, shape, size):
    pixels = decoded(view("images", np.zeros(shape, "f2")))
    assert pixels.shape[:2] == size and where(pixels, WHITE).all()


def test_complex_is_absent_with_a_reason(tmp_path):
    path = save_safetensors(tmp_path / "m", {"t": np.zeros(2, "c8")})
    assert "c64 has no conversion" in refusal("cat", path, "stats/t.json")


def test_a_changed_source_fails_every_view(tmp_path):
    path = save_safetensors(tmp_path / "m", {"t": normal(600, 600)})
    with mounted(path) as mount:
        os.truncate(path, 1000)
        for pattern in FILES.values():
            with pytest.raises(OSError, match="Input/output error"):
                (mount / pattern.format("t")).read_bytes()
        assert "remount" in mount.log()
