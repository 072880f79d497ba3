"""Which files of a folder are the checkpoint."""

import json
import os
import shutil

import numpy as np
import pytest
from support.checkpoints import save_safetensors, save_shards
from support.program import FIXTURES, index_of, output, refusal

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def lay_out(folder, files):
    """Each file holds one tensor that is named after it."""
    for file in files.split():
        save_safetensors(folder / file, {os.path.basename(file): np.float32([1])})
    return folder


def names(checkpoint, *options):
    return [tensor["name"] for tensor in index_of(checkpoint, "-o", ",".join(options))["tensors"]]


@pytest.mark.parametrize(
    ("files", "options", "chosen"),
    [
        ("weights", "", "weights"),
        ("MODEL.SAFETENSORS other.safetensors", "", "MODEL.SAFETENSORS"),
        ("model.fp16.safetensors model.safetensors", "", "model.safetensors"),
        ("model.fp16.safetensors model.safetensors", "variant=fp16", "model.fp16.safetensors"),
        ("model.fp16.safetensors", "", "model.fp16.safetensors"),
        ("v1.5.fp16.safetensors v1.5.safetensors", "", "v1.5.safetensors"),
        (
            "adapter_model.safetensors optimizer.pt checkpoint-9/model.safetensors",
            "",
            "adapter_model.safetensors",
        ),
        ("w.safetensors training_args.bin rng_state_0.pth ._w.safetensors", "", "w.safetensors"),
        (
            "w-00002-of-00002.safetensors w-00001-of-00002.safetensors",
            "",
            "w-00001-of-00002.safetensors w-00002-of-00002.safetensors",
        ),
        ("unet/a vae/b checkpoint-1/c", "", "unet/a vae/b"),
        ("unet/a vae/b", "key=vae", "b"),
        ("unet/m.bin unet/m.fp16.bin vae/v.bin", "variant=fp16", "unet/m.fp16.bin vae/v.bin"),
        ("onnx/model.onnx onnx/model_fp16.onnx", "", "model.onnx"),
        ("onnx/a.onnx onnx/b.onnx unet/a", "", "unet/a"),
        ("model.fp16.safetensors vae.safetensors", "", "model.fp16.safetensors"),
        ("model.fp16.safetensors pytorch_model.bin", "", "pytorch_model.bin"),
        ("model.2000.pt model.pt", "", "model.pt"),
        ("unet/a vae/b", "key=vae/", "b"),
        ("a.b", "key=a.", "b"),
    ],
)
def test_the_model_is_chosen(tmp_path, files, options, chosen):
    assert names(lay_out(tmp_path, files), options) == chosen.split()


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ("checkpoint-10/model.safetensors checkpoint-2/model.safetensors", "", "checkpoint-2, checkpoint-10"),
        ("consolidated.00.pth consolidated.01.pth", "", "consolidated.00.pth, consolidated.01.pth"),
        (" ".join(f"epoch{i}.safetensors" for i in range(99)), "", " more"),
        ("model-00001-of-00002.safetensors", "", "shard is missing"),
        ("optimizer.pt", "", "no checkpoint"),
        ("v1.safetensors v1.5.safetensors", "", "several checkpoints"),
        ("final.pt model.2000.pt", "", "several checkpoints"),
        ("checkpoint-1/model.safetensors tmp-checkpoint-2/model.safetensors", "", "only training steps"),
        ("model.safetensors", "variant=fp16", "variant=fp16"),
        ("unet/a vae/b", "key=text", "the keys are: unet, vae"),
        ("a.b.c", "key=a.x", "the keys are: a.b"),
    ],
)
def test_a_doubtful_folder_is_refused_with_the_choices(tmp_path, files, options, cause):
    assert cause in refusal("ls", lay_out(tmp_path, files), "-o", options)


def test_a_pipeline_is_its_components_not_its_single_file_copies(tmp_path):
    lay_out(tmp_path, "v1-pruned.safetensors v1-ema.safetensors unet/a")
    (tmp_path / "model_index.json").write_text("{}")
    assert index_of(tmp_path)["tensors"][0]["source"] == "unet/a"


def test_a_pointer_counts_only_if_nothing_else_was_fetched(tmp_path):
    (tmp_path / "model.safetensors").write_text(LFS_POINTER)
    (tmp_path / "pytorch_model.bin").write_text(LFS_POINTER)
    np.save(tmp_path / "mean.npy", np.float32([1]))
    assert "git lfs pull" in refusal("ls", tmp_path)
    assert names(lay_out(tmp_path, "pytorch_model.bin")) == ["pytorch_model.bin"]


def test_an_index_decides_which_shards_count(tmp_path):
    save_shards(tmp_path, [{"a": np.int8([1])}, {"b": np.int8([2])}])
    save_shards(tmp_path, [{"half": np.int8([3])}], "model.fp16", "model.safetensors.index.fp16.json")
    lay_out(tmp_path, "consolidated.safetensors")
    assert names(tmp_path) == names(tmp_path / "model.safetensors.index.json") == ["a", "b"]
    assert (
        names(tmp_path, "variant=fp16") == names(tmp_path / "model.safetensors.index.fp16.json") == ["half"]
    )
    assert output("cat", tmp_path, "tensors/b", "tensors/a") == b"\2\1"


def test_a_save_over_an_earlier_one_is_read_whichever_was_sharded(tmp_path):
    """save_pretrained deletes old shards, but neither their index nor an old single file."""
    lay_out(tmp_path, "model.safetensors")
    save_shards(tmp_path, [{"a": np.int8([1])}, {"b": np.int8([2])}])
    assert names(tmp_path) == ["a", "b"]
    (tmp_path / "model-00001-of-00002.safetensors").unlink()
    assert "shard is missing" in refusal("ls", tmp_path)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    assert names(tmp_path) == ["model.safetensors"]


def test_an_index_that_names_the_single_file_still_counts(tmp_path):
    files = ["extra.safetensors", "model.safetensors"]
    lay_out(tmp_path, " ".join(files))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {f: f for f in files}}))
    assert names(tmp_path) == files


@pytest.mark.parametrize("pair", ["model.Q4_K_M.gguf mmproj-f16.gguf", "model.gguf other.gguf"])
def test_no_name_wins_among_ggufs(tmp_path, pair):
    for name in pair.split():
        shutil.copy(FIXTURES / "gguf/aligned.gguf", tmp_path / name)
    assert "several checkpoints" in refusal("ls", tmp_path)


def test_an_index_as_python_on_windows_saves_it(tmp_path):
    lay_out(tmp_path, "s")
    metadata = '{"loss": NaN, "best": -Infinity, "n": 99999999999999999999}'
    text = f'\ufeff{{\r\n"metadata": {metadata},\r\n"weight_map": {{"s": "s"}}}}\r\n'
    (tmp_path / "index").write_bytes(text.encode())
    assert names(tmp_path / "index") == ["s"]


@pytest.mark.parametrize(
    ("weight_map", "cause"),
    [
        ('{"s": "../s"}', "does not stay"),
        ('{"s": "in/../../s"}', "does not stay"),
        ('{"s": "/etc/hostname"}', "does not stay"),
        ('{"s": "s\\u0000x"}', "not a file name"),
        ('{"s": 1}', "not a file name"),
        ('{"s": "gone"}', "shard is missing"),
        ('{"other": "s"}', "no shard holds 'other'"),
        ('{"s": "s", "t": "twin"}', "no shard holds 't'"),
        ('{"s": "s", "s": "twin"}', "two tensors have the name 's'"),
        ("{}", "names a shard"),
        ("[]", "invalid JSON"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, weight_map, cause):
    lay_out(tmp_path, "s in/s")
    os.link(tmp_path / "s", tmp_path / "in/twin")
    (tmp_path / "in/model.safetensors.index.json").write_text(f'{{"weight_map": {weight_map}}}')
    assert cause in refusal("ls", tmp_path / "in")


def test_the_hub_cache_follows_its_main_ref_and_links(tmp_path):
    root = lay_out(tmp_path / "models--org--name", "blobs/old blobs/new")
    for revision, blob in (("aaa", "old"), ("bbb", "new")):
        assert revision == "aaa" or names(root) == ["old"]
        (root / "snapshots" / revision).mkdir(parents=True)
        (root / "snapshots" / revision / "model.safetensors").symlink_to(f"../../blobs/{blob}")
    assert "aaa, bbb" in refusal("ls", root)
    (root / "refs").mkdir()
    (root / "refs/main").write_text("bbb\n")
    assert names(root) == ["new"]
    (root / "blobs/new").unlink()
    assert "model.safetensors: No such file" in refusal("ls", root)


def test_fifos_and_devices_hang_nothing(tmp_path):
    for name in ("pipe", "pytorch_model.bin", "config.json"):
        os.mkfifo(tmp_path / name)
    (tmp_path / "zero.gguf").symlink_to("/dev/zero")
    assert "not a regular file" in refusal("ls", tmp_path)
    assert "not a regular file" in refusal("ls", tmp_path / "pipe")
    assert names(lay_out(tmp_path, "model.safetensors")) == ["model.safetensors"]
