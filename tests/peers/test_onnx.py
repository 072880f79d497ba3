"""Real ONNX models, and the layouts that the black-box tests write, against the onnx package."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from support.expected import assert_mount_matches
from support.numpy_arrays import describe_numpy
from support.onnx_reader import describe_onnx
from support.onnx_writer import model_bytes, typed_layouts
from support.program import mounted

MINILM = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def minilm():
    hf_hub_download(MINILM, "config.json")
    path = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return path, describe_onnx(path)


@pytest.mark.parametrize("mounted_as", ["file", "cache root"])
def test_minilm_matches_on_every_tensor(minilm, mounted_as):
    path, described = minilm
    assert len(described) > 100
    with mounted(path if mounted_as == "file" else path.parents[3]) as mount:
        assert_mount_matches(mount, described, Path.read_bytes)


def test_onnx_reads_the_black_box_layouts_as_those_tests_expect(tmp_path):
    layouts = typed_layouts()
    (tmp_path / "model.onnx").write_bytes(model_bytes(*(message for _, message in layouts.values())))
    expected = {name: describe_numpy(array) for name, (array, _) in layouts.items()}
    assert describe_onnx(tmp_path / "model.onnx") == expected
