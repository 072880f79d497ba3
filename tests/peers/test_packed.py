"""packed/ against libggml, at every SIMD level."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import distributions
import libggml
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from support.program import mounted, simd_levels


def assert_packs_as_libggml(path, name):
    with contextlib.ExitStack() as stack:
        mounts = {level: stack.enter_context(mounted(path, f"simd={level}")) for level in simd_levels()}
        tensors, threads = load_file(path), stack.enter_context(ThreadPoolExecutor())
        packed = threads.map(lambda values: libggml.quantize(name, values), tensors.values())
        for tensor, expected in zip(tensors, packed, strict=True):
            for level, mount in mounts.items():
                same = (mount / "packed" / name / tensor).read_bytes() == expected
                assert same, (tensor, level)


@pytest.mark.parametrize("name", libggml.PACKED_TYPES)
def test_seeded_distributions(tmp_path, name):
    path = tmp_path / "model.safetensors"
    save_file({kind: distributions.sample(kind, 1001 * 256) for kind in distributions.MAKERS}, path)
    assert_packs_as_libggml(path, name)


@pytest.mark.parametrize("name", libggml.PACKED_TYPES)
def test_all_of_gpt2(name):
    assert_packs_as_libggml(hf_hub_download("openai-community/gpt2", "model.safetensors"), name)
