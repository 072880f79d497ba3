"""packed/. test_fixtures.py checks fixtures/packed against libggml; these tests build on its blocks."""

import errno
import os
import random

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors
from support.gguf_files import Tensor, save_gguf
from support.program import FIXTURES, mounted, output, refusal
from support.reading import read_every_way

WEIGHTS = FIXTURES / "packed" / "weights.safetensors"
SMALL_TYPES = ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl")
TYPES = (*SMALL_TYPES, "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_xs")
# Enough for several chunks of work ahead in the larger types.
PICKS = np.random.default_rng(0).integers(0, 3, 9001)


def fixture_rows(view):
    return np.frombuffer(output("cat", WEIGHTS, f"{view}/float32"), np.uint8).reshape(3, -1)


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    rows = fixture_rows("tensors")[PICKS].view(np.float32)
    return save_safetensors(tmp_path_factory.mktemp("packed") / "model.safetensors", {"w": rows})


@pytest.mark.parametrize("cache", ["never", "always"])
@pytest.mark.parametrize("name", TYPES)
def test_any_slice_equals_that_slice_of_the_whole(shuffled, name, cache):
    expected = fixture_rows(f"packed/{name}")[PICKS].tobytes()
    rng = random.Random(name)
    with mounted(shuffled, f"cache={cache}") as mount:
        with (mount / f"packed/{name}/w").open("rb", buffering=0) as file:
            for _ in range(60):
                offset, length = rng.randrange(len(expected)), int(2 ** rng.uniform(0, 17))
                assert os.pread(file.fileno(), length, offset) == expected[offset : offset + length]
        assert read_every_way(mount / f"packed/{name}/w") == expected


@pytest.mark.parametrize("threads", [1, 5])
def test_the_thread_count_changes_nothing(shuffled, threads):
    packed = output("cat", shuffled, "packed/q4_k/w", "-o", f"threads={threads}")
    assert packed == fixture_rows("packed/q4_k")[PICKS].tobytes()


@pytest.mark.parametrize(("stored", "ggml_type"), [("q8_0", 8), ("q4_k", 12), ("iq4_nl", 20)])
def test_blocks_pass_through_or_are_packed_from_their_f32(tmp_path, stored, ggml_type):
    blocks = fixture_rows(f"packed/{stored}")[PICKS[:50]].tobytes()
    path = save_gguf(tmp_path / "model.gguf", tensors=[Tensor("w", (50, 256), ggml_type, blocks)])
    values = np.frombuffer(output("cat", path, "f32/w"), np.float32)
    plain = save_safetensors(tmp_path / "plain.safetensors", {"w": values})
    with mounted(path, "cache=never") as mount:
        for name in TYPES:
            expected = blocks if name == stored else output("cat", plain, f"packed/{name}/w")
            assert read_every_way(mount / f"packed/{name}/w") == expected


def test_stored_blocks_pass_through_even_with_a_nan_scale(tmp_path):
    block = b"\xff" * 34
    path = save_gguf(tmp_path / "model.gguf", tensors=[Tensor("w", (32,), 8, block)])
    assert output("cat", path, "packed/q8_0/w") == block
    assert "NaN" in refusal("cat", path, "packed/q4_0/w")


def test_only_real_tensors_with_rows_of_whole_blocks_are_packed(tmp_path):
    tensors = {"wide": normal(2, 512), "vector": normal(256), "narrow": normal(8, 96), "odd": normal(256, 33)}
    tensors |= {"scalar": normal(), "ints": np.ones((2, 256), np.int32), "empty": normal(0, 256)}
    path = save_safetensors(tmp_path / "model.safetensors", tensors)
    with mounted(path) as mount:
        assert sorted(os.listdir(mount / "packed")) == sorted(TYPES)
        for name in TYPES:
            present = {"wide", "vector", "empty"} | ({"narrow"} if name in SMALL_TYPES else set())
            assert set(os.listdir(mount / "packed" / name)) == present
            assert not (mount / "packed" / name / "odd").exists()
            assert (mount / "packed" / name / "empty").read_bytes() == b""
    message = refusal("cat", path, "packed/q4_k/narrow")
    assert "96" in message and "256" in message
    assert "i32" in refusal("cat", path, "packed/q8_0/ints")


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e9, 1e30])
def test_a_block_that_cannot_hold_its_values_fails_alone(tmp_path, value):
    weights = fixture_rows("tensors")[PICKS[:40]].view(np.float32)
    weights[20, 3] = value
    path = save_safetensors(tmp_path / "model.safetensors", {"broken.weight": weights})
    with mounted(path, "cache=never") as mount:
        for name in TYPES:
            rows = fixture_rows(f"packed/{name}")[PICKS[:40]]
            start = rows[:20].size
            end = start + rows[0].size // (8 if name in SMALL_TYPES else 1)
            with (mount / f"packed/{name}/broken.weight").open("rb", buffering=0) as file:
                with pytest.raises(OSError) as raised:
                    os.pread(file.fileno(), 1, end - 1)
                assert raised.value.errno == errno.EIO
                assert os.pread(file.fileno(), start, 0) == rows.tobytes()[:start]
                assert os.pread(file.fileno(), rows.size, end) == rows.tobytes()[end:]
        assert any("broken.weight" in line and "NaN" in line for line in mount.log().splitlines())
    assert "broken.weight" in refusal("cat", path, "packed/q4_k/broken.weight")


def test_the_page_cache_serves_the_pages_around_a_broken_block(tmp_path):
    weights = fixture_rows("tensors")[PICKS].view(np.float32)
    weights[4500, 0] = np.nan
    rows = fixture_rows("packed/q8_0")[PICKS]
    page = rows[:4500].size // os.sysconf("SC_PAGESIZE") * os.sysconf("SC_PAGESIZE")
    with (
        mounted(save_safetensors(tmp_path / "model.safetensors", {"w": weights})) as mount,
        (mount / "packed/q8_0/w").open("rb", buffering=0) as file,
    ):
        assert file.read(page) == rows.tobytes()[:page]
        with pytest.raises(OSError):
            file.read()
        assert os.pread(file.fileno(), rows.size, rows[:5000].size) == rows[5000:].tobytes()
