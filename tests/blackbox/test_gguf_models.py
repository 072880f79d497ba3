"""models/gguf/, against digests of the files that llama-quantize writes."""

import json
import os
import shutil

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors
from support.gguf_files import U16, Tensor, save_gguf, tensor
from support.gguf_models import MODELS, TYPES, model_keys, model_tensors, save_model, short_digest
from support.program import FIXTURES, index_of, mounted, output, refusal, run
from support.reading import read_every_way

GGUF = FIXTURES / "gguf"
DIGESTS = json.loads((GGUF / "model-digests.json").read_text())


def model_file(source, kind):
    return output("cat", source, f"models/gguf/{kind}.gguf")


def converted(source, kind, folder):
    path = folder / f"{source.stem}-{kind}.gguf"
    path.write_bytes(model_file(source, kind))
    return path


def dtypes_of(path):
    return {listed["name"]: listed["dtype"] for listed in index_of(path)["tensors"]}


@pytest.mark.parametrize("name", MODELS)
def test_every_type_is_the_file_that_llama_quantize_writes(tmp_path, name):
    source = save_model(tmp_path, name)
    with mounted(source, "cache=never") as mount:
        files = {path.stem: read_every_way(path) for path in (mount / "models/gguf").iterdir()}
        assert mount.log() == ""
    assert files.pop("stored") == source.read_bytes()
    assert {kind: short_digest(data) for kind, data in files.items()} == DIGESTS[name]


@pytest.mark.parametrize("source", ["big-endian.gguf", "split", "split/part-00003-of-00003.gguf"])
def test_stored_is_one_little_endian_file(source):
    assert model_file(GGUF / source, "stored") == (GGUF / "little-endian.gguf").read_bytes()


def test_parts_in_a_subfolder_quantise_as_one_file_does(tmp_path):
    keys, tensors = MODELS["tied"]()
    for index, some in enumerate((tensors[:7], tensors[7:])):
        own = [("split.no", U16, index), ("split.count", U16, 2)]
        save_gguf(tmp_path / "F16" / f"m-0000{index + 1}-of-00002.gguf", own + keys * (index == 0), some)
    assert short_digest(model_file(tmp_path, "q4_k_m")) == DIGESTS["tied"]["q4_k_m"]


@pytest.mark.parametrize("alignment", [8, 256])
def test_another_alignment_is_kept(tmp_path, alignment):
    usual = converted(save_model(tmp_path / "usual", "tied"), "q4_k_m", tmp_path / "usual")
    aligned = converted(save_model(tmp_path, "tied", alignment=alignment), "q4_k_m", tmp_path)
    assert json.loads(output("cat", aligned, "metadata.json"))["general.alignment"] == alignment
    assert dtypes_of(aligned) == dtypes_of(usual)
    paths = [f"tensors/{name}" for name in dtypes_of(usual)]
    assert output("cat", aligned, *paths) == output("cat", usual, *paths)


@pytest.mark.parametrize("kind", ["q8_0", "q4_k_m"])
def test_what_no_block_suits(tmp_path, kind):
    tensors = [tensor("odd.weight", normal(2, 40)), tensor("ids.weight", np.ones((2, 256), "i4"))]
    source = save_gguf(tmp_path / "m", tensors=tensors)
    assert dtypes_of(converted(source, kind, tmp_path)) == {"odd.weight": "f16", "ids.weight": "i32"}


def test_requantising_is_logged_once_when_it_is_read(tmp_path):
    with mounted(converted(save_model(tmp_path, "dense"), "q8_0", tmp_path), "cache=never") as mount:
        assert all(path.stat().st_size for path in (mount / "models/gguf").iterdir())
        for kind in ("stored", "q8_0", "f16"):
            (mount / f"models/gguf/{kind}.gguf").read_bytes()
        assert mount.log() == ""
        read_every_way(mount / "models/gguf/q4_0.gguf")
        assert mount.log().count("\n") == 1 and "q4_0.gguf requantises" in mount.log()


def test_a_weight_that_the_type_cannot_hold_is_named(tmp_path):
    source = save_gguf(tmp_path / "m", tensors=[tensor("big.weight", np.full((2, 32), 1e30, "f4"))])
    assert "'big.weight'" in refusal("cat", source, "models/gguf/q8_0.gguf")
    assert b"'big.weight'" in run("cat", source, "models/gguf/f16.gguf").stderr


def test_the_keys_of_a_changed_source_are_not_served(tmp_path):
    source = save_model(tmp_path, "tied")
    with mounted(source, "cache=never") as mount, (mount / "models/gguf/f32.gguf").open("rb") as file:
        os.truncate(source, 10)
        with pytest.raises(OSError, match="Input/output"):
            os.pread(file.fileno(), 100, 0)


def test_an_absent_folder_says_why(tmp_path):
    def reason(source, *options):
        return refusal("cat", source, "models/gguf/f16.gguf", *options)

    assert "for GGUF sources" in reason(save_safetensors(tmp_path / "other", {"w": normal(2, 32)}))
    assert "key=" in reason(save_model(tmp_path, "tied"), "-o", "key=blk")
    unknown = [Tensor("new", (32,), 57, bytes(9)), tensor("w", normal(2))]
    assert "skipped" in reason(save_gguf(tmp_path / "unknown", tensors=unknown))
    for name in ("a", "b"):
        shutil.copytree(GGUF / "split", tmp_path / "two" / name)
    assert "several models" in reason(tmp_path / "two")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [([], "no block_count"), (model_keys("llama", 2, experts=4), "one of the model's layers")],
)
def test_a_type_that_needs_the_layers_says_why_it_is_absent(tmp_path, keys, cause):
    source = save_gguf(tmp_path / "m", keys, model_tensors(3, ["ffn_down"]))
    assert cause in refusal("cat", source, "models/gguf/q4_k_m.gguf")
    with mounted(source) as mount:
        listed = {path.stem for path in (mount / "models/gguf").iterdir()}
    assert set(TYPES) - listed == {"q4_k_s", "q4_k_m", "q5_k_m"}


def test_a_type_that_is_not_offered_lists_those_that_are(tmp_path):
    message = refusal("cat", save_model(tmp_path, "tied"), "models/gguf/Q4_K_M.gguf")
    assert all(f" {kind}.gguf" in message for kind in TYPES)
