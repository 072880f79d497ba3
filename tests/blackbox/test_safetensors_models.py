"""models/safetensors/: the folders that from_pretrained loads."""

import json
import os
import struct

import numpy as np
import pytest
from support.checkpoints import normal, safetensors_bytes, save_safetensors, save_shards
from support.program import FIXTURES, mounted, output, refusal, run
from support.reading import read_every_way
from support.recipes import bf16_bytes

MODELS = "models/safetensors"
VARIANTS = ["stored", "f32", "f16", "bf16"]
WEIGHT = {"w": normal(4, 8)}


def parse(data):
    """The metadata, and each tensor's dtype, shape and bytes, under the safetensors library's rules."""
    (length,) = struct.unpack_from("<Q", data)
    assert length % 8 == 0
    header, body = json.loads(data[8 : 8 + length]), data[8 + length :]
    metadata, tensors, position = header.pop("__metadata__"), {}, 0
    for name, info in header.items():
        begin, end = info["data_offsets"]
        assert begin == position
        assert begin == end or begin % max((end - begin) // int(np.prod(info["shape"])), 1) == 0
        tensors[name], position = (info["dtype"], info["shape"], body[begin:end]), end
    assert position == len(body)
    return metadata, tensors


def model_of(checkpoint, variant, *options, file="model.safetensors"):
    return parse(output("cat", checkpoint, f"{MODELS}/{variant}/{file}", *options))[1]


def listing(checkpoint, variant="f16", *options):
    with mounted(checkpoint, *options) as mount:
        top = mount / MODELS / variant
        return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def test_shards_merge_and_only_matrices_narrow(tmp_path):
    matrices = {f"layer.{i}": normal(3 + i, 1001, seed=i) for i in range(40)}
    bias, ids, mask = normal(7, dtype=np.float16), np.arange(6).reshape(2, 3), np.ones((1, 3), bool)
    save_shards(tmp_path, [{"bias": bias, "a.mask": mask, "empty": normal(0, 2)}, matrices, {"ids": ids}])
    casts = {"f16": ("F16", lambda a: a.astype(np.float16).tobytes()), "bf16": ("BF16", bf16_bytes)}
    with mounted(tmp_path) as mount:
        for variant in VARIANTS:
            dtype, cast = casts.get(variant, ("F32", np.ndarray.tobytes))
            kept = (
                ("F32", [7], bias.astype("f").tobytes()) if variant == "f32" else ("F16", [7], bias.tobytes())
            )
            expected = {name: (dtype, list(a.shape), cast(a)) for name, a in matrices.items()}
            expected |= {"bias": kept, "empty": (dtype, [0, 2], b"")}
            expected |= {"ids": ("I64", [2, 3], ids.tobytes()), "a.mask": ("BOOL", [1, 3], mask.tobytes())}
            data = read_every_way(mount / MODELS / variant / "model.safetensors")
            assert parse(data) == ({"format": "pt"}, expected)
            assert os.listdir(mount / MODELS / variant) == ["model.safetensors"]


def test_stored_keeps_every_dtype():
    source = FIXTURES / "safetensors" / "dtypes.safetensors"
    data = source.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = {name: info for name, info in json.loads(data[8:start]).items() if "dtype" in info}
    assert model_of(source, "stored") == {
        name: (info["dtype"], info["shape"], data[start:][slice(*info["data_offsets"])])
        for name, info in header.items()
    }


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["module.a", "module.b"], ["a", "b"]),
        (["state_dict._orig_mod.module.a", "state_dict._orig_mod.module.b"], ["a", "b"]),
        (["module.a", "other.b"], ["module.a", "other.b"]),
        (["model.a", "model.b"], ["model.a", "model.b"]),
        (['a"\\\n\x1b', "é/😀"], ['a"\\\n\x1b', "é/😀"]),
    ],
)
def test_names(tmp_path, names, expected):
    assert (
        list(model_of(save_safetensors(tmp_path / "m", dict.fromkeys(names, normal(2))), "f32")) == expected
    )


def test_known_side_files_are_carried(tmp_path):
    carried = ["tokenizer.json", "merges.txt", "generation_config.json", "additional_chat_templates/a.jinja"]
    carried += ["modules.json"]
    save_shards(tmp_path, [WEIGHT])
    write_files(tmp_path, {name: name * 999 for name in [*carried, "README.md", "adapter_config.json"]})
    assert listing(tmp_path) == {*carried, "model.safetensors"}
    with mounted(tmp_path) as mount:
        for name in carried:
            assert read_every_way(mount / MODELS / "bf16" / name) == name.encode() * 999


@pytest.mark.parametrize("name", ["config.json", "vocab.txt"])
def test_a_changed_side_file_fails_its_reads(tmp_path, name):
    save_safetensors(tmp_path / "model.safetensors", WEIGHT)
    write_files(tmp_path, {name: '{"a": 1}'})
    with mounted(tmp_path) as mount:
        write_files(tmp_path, {name: '{"a": 22}'})
        with pytest.raises(OSError, match="Input/output"):
            (mount / MODELS / "f32" / name).read_bytes()
        assert "remount" in mount.log()


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_config_keeps_pythons_values(tmp_path, start, newline):
    kept = {
        "model_type": "x",
        "limit": [0.1, float("inf"), -float("inf")],
        "nan": float("nan"),
        "text": "NaN",
    }
    kept |= {"big": 10**30, "tricky": '}"dtype": \\', "empty": {}, "ssm": {"dtype": "float32"}}
    kept |= {"quantization_config": {"nothing": "decoded"}}
    kept |= {"label2id": {"model_type": 0, "dtype": 1, "transformers_weights": 2}}
    inner = {"model_type": "y"}
    config = {"torch_dtype": "float32", **kept, "text_config": inner | {"dtype": None}}
    save_safetensors(tmp_path / "model.safetensors", WEIGHT)
    text = json.dumps(config | {"transformers_weights": "old.safetensors"}, indent=1)
    write_files(tmp_path, {"config.json": start + text.replace("\n", newline)})
    dtypes = {"dtype": "bfloat16", "torch_dtype": "bfloat16"}
    with mounted(tmp_path) as mount:
        for variant, expected in (
            ("stored", config),
            ("bf16", kept | {"text_config": inner | dtypes} | dtypes),
        ):
            written = read_every_way(mount / MODELS / variant / "config.json").decode()
            assert repr(json.loads(written)) == repr(expected)


def test_a_config_of_nothing_but_a_dtype(tmp_path):
    save_safetensors(tmp_path / "model.safetensors", WEIGHT)
    write_files(tmp_path, {"config.json": '{"inner": {"torch_dtype": "float32"}}'})
    written = json.loads(output("cat", tmp_path, f"{MODELS}/f16/config.json"))
    assert written == {"inner": {"dtype": "float16", "torch_dtype": "float16"}}


@pytest.mark.parametrize("text", ["", "[1]", '{"a": "', "version https://git-lfs"])
def test_a_broken_config_is_carried_as_it_is(tmp_path, text):
    save_safetensors(tmp_path / "model.safetensors", WEIGHT)
    write_files(tmp_path, {"config.json": text})
    assert output("cat", tmp_path, f"{MODELS}/f16/config.json") == text.encode()


def test_an_unreadable_side_file_is_left_out_with_a_warning(tmp_path):
    save_safetensors(tmp_path / "model.safetensors", WEIGHT)
    (tmp_path / "vocab.txt").symlink_to("/sys/devices/system/cpu/online")  # regular, but cannot be mapped
    assert "vocab.txt" in refusal("cat", tmp_path, f"{MODELS}/f32/vocab.txt")
    result = run("cat", tmp_path, f"{MODELS}/f32/model.safetensors")
    assert list(parse(result.stdout)[1]) == ["w"]
    assert b"the model lacks vocab.txt" in result.stderr


def test_the_modules_of_a_sentence_transformer_are_carried(tmp_path):
    for folder in ".", "2_Dense", "checkpoint-1":
        save_safetensors(tmp_path / folder / "model.safetensors", WEIGHT)
    paths = ["", "1_Pooling", "2_Dense", "2_Dense", "3_Normalize", "..", None]
    files = {"modules.json": json.dumps([{"path": path} for path in paths])}
    files |= {"1_Pooling/config.json": "{}", "2_Dense/config.json": "{}"}
    write_files(tmp_path, files)
    dense = "2_Dense/model.safetensors"
    assert listing(tmp_path) == {*files, "model.safetensors", dense}
    output("export", tmp_path, f"{MODELS}/f16", tmp_path / "out")
    assert (tmp_path / "out" / dense).read_bytes() == (tmp_path / dense).read_bytes()


def test_a_pipeline_keeps_its_layout(tmp_path):
    save_safetensors(tmp_path / "unet" / "diffusion_pytorch_model.safetensors", WEIGHT)
    save_safetensors(tmp_path / "unet2" / "renamed.safetensors", {"v": normal(2)})
    save_shards(tmp_path / "text_encoder", [{"a": normal(2)}, {"b": normal(2)}])
    index = {name: ["x", "y"] for name in ("unet", "scheduler", "tokenizer", "absent", "..", "../up")}
    diffusers_config = {"_diffusers_version": "0.35.2"}
    files = {"model_index.json": json.dumps(index), "unet2/config.json": json.dumps(diffusers_config)}
    files |= {"scheduler/scheduler_config.json": "{}", "tokenizer/vocab.json": "{}"}
    write_files(tmp_path, files | {"notes/vocab.json": "{}"})
    weights = "diffusion_pytorch_model.safetensors"
    assert listing(tmp_path) == {
        *files,
        f"unet/{weights}",
        f"unet2/{weights}",
        "text_encoder/model.safetensors",
    }
    assert list(model_of(tmp_path, "f16", file=f"unet/{weights}")) == ["w"]
    assert json.loads(output("cat", tmp_path, f"{MODELS}/f16/unet2/config.json")) == diffusers_config
    assert listing(tmp_path, "f16", "key=unet2") == {weights, "config.json"}
    write_files(tmp_path, {"model_index.json": "{"})
    assert "model_index.json" in listing(tmp_path)


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("adapter_model", {"adapter_model.safetensors", "adapter_config.json"}),
        ("my_lora", {"adapter_model.safetensors", "adapter_config.json"}),
        ("pytorch_lora_weights", {"pytorch_lora_weights.safetensors"}),
    ],
)
def test_an_adapter_keeps_its_layout_and_metadata(tmp_path, stem, expected):
    save_safetensors(
        tmp_path / f"{stem}.safetensors", WEIGHT, {"lora_adapter_metadata": "{}", "format": "np"}
    )
    write_files(tmp_path, {"adapter_config.json": "{}"})
    assert listing(tmp_path) == expected
    metadata, _ = parse(output("cat", tmp_path, f"{MODELS}/f32/{max(expected)}"))
    assert metadata == {"lora_adapter_metadata": "{}", "format": "pt"}


def test_absent_variants_say_why(tmp_path):
    def why(checkpoint):
        return refusal("cat", checkpoint, f"{MODELS}/stored/model.safetensors")

    tensors = {"a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}
    tensors["b"] = {"dtype": "Q99", "shape": [1], "data_offsets": [1, 2]}
    (tmp_path / "skips").write_bytes(safetensors_bytes(tensors, b"12"))
    assert "would lack 'b'" in why(tmp_path / "skips")
    assert "holds no tensors" in why(save_safetensors(tmp_path / "none", {}))
    assert "__metadata__" in why(save_safetensors(tmp_path / "reserved", {"module.__metadata__": normal(1)}))
    for i in range(257):
        save_safetensors(tmp_path / "many" / f"part{i}" / "model.safetensors", WEIGHT)
    assert "limit of 256" in why(tmp_path / "many")


@pytest.mark.parametrize("place", [0, 70000, 300 * 333 - 1])
def test_f16_overflow_is_logged_by_name(tmp_path, place):
    values = {"huge": -65520, "wide": 1e300, "largest": 65519, "infinite": np.inf, "nan": np.nan}
    tensors = {name: normal(300, 333, dtype="d" if name == "wide" else "f") for name in values}
    for name, value in values.items():
        tensors[name].flat[place] = value
    source = save_safetensors(tmp_path / "m", tensors)
    log = run("cat", source, f"{MODELS}/f16/model.safetensors").stderr.decode()
    assert sorted(line.split("'")[1] for line in log.splitlines()) == ["huge", "wide"]
    assert not run("cat", source, f"{MODELS}/bf16/model.safetensors").stderr
