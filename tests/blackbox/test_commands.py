"""The command line, ls and cat."""

import subprocess

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors
from support.program import BINARY, mounted, output, refusal

WEIGHT = normal(900, 1001)


@pytest.fixture
def model(tmp_path):
    return save_safetensors(tmp_path / "model.safetensors", {"a,b.w": WEIGHT, "z": np.zeros(1, np.complex64)})


def test_help_and_version():
    assert b"ckptfs cat CHECKPOINT PATH" in output("--help")
    assert output("--version").startswith(b"ckptfs 0.")


def test_ls_and_cat_give_the_mounts_files(model):
    with mounted(model) as mount:
        assert output("ls", model) == (mount / "index.txt").read_bytes()
        assert output("ls", "--json", model) == (mount / "index.json").read_bytes()
    assert output("ls", model).splitlines()[1].split()[:4] == [b"a,b.w", b"f32", b"[900,1001]", b"3603600"]
    for threads in (1, 3):
        printed = output(
            "cat", model, "/f16/w", "./f32/../f64//w", "-o", f"key=a\\,b,threads={threads},noatime"
        )
        assert printed == WEIGHT.astype(np.float16).tobytes() + WEIGHT.astype(np.float64).tobytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "usage"),
        ("cat MODEL", "usage: ckptfs cat"),
        ("ls MODEL --nope", "unknown option --nope"),
        ("ls MODEL -x", "unknown option -x"),
        ("ls MODEL -o", "needs a value"),
        ("ls MODEL --force", "--force does not apply"),
        ("ls MODEL -o kye=a", "kye=a"),
        ("ls MODEL -o key=", "needs a value"),
        ("ls MODEL -o threads=0", "from 1 to"),
        ("ls MODEL -o umask=9", "octal"),
        ("ls MODEL -o cache=yes", "auto, always, never"),
        ("ls MODEL -o simd=sse", "avx2"),
        ("ls /nowhere", "/nowhere: No such file"),
        ("cat MODEL f32/nothing", "f32/nothing: no such file"),
        ("cat MODEL index.json/x", "no such file"),
        ("cat MODEL z", "as in tensors/z"),
        ("cat MODEL npy/z", "is named z.npy"),
        ("cat MODEL stats/z.json", "c64 has no conversion"),
        ("cat MODEL f32", "is a folder"),
        ("cat MODEL f32/z", "c64 has no conversion"),
        ("cat MODEL fused/f32/x", "no linear layers"),
    ],
)
def test_a_mistake_is_one_line(model, arguments, cause):
    assert cause in refusal(*arguments.replace("MODEL", str(model)).split())


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("f32/unet/w", "is named unet.w"),
        ("text/unet/w.csv", "is named unet.w.csv"),
        ("f32/unet/odd", "is skipped"),
        ("stats/unet/odd.json", "is skipped"),
    ],
)
def test_a_name_that_is_not_a_path_is_explained(tmp_path, path, cause):
    save_safetensors(tmp_path / "unet/model.safetensors", {"w": normal(2), "odd": ("F7", np.uint8([1]))})
    assert cause in refusal("cat", tmp_path, path)


def test_a_long_path_keeps_its_file_and_the_cause(tmp_path):
    folder = tmp_path.joinpath(*["d" * 200] * 6)
    folder.mkdir(parents=True)
    assert "no checkpoint is in this folder" in refusal("ls", folder)
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    assert "d/config.json: this is JSON" in refusal("ls", folder / "config.json")


def test_a_full_output_is_a_failure(model):
    for arguments in (["cat", model, "f32/a,b.w"], ["--help"]):
        with open("/dev/full", "wb") as full:
            result = subprocess.run([BINARY, *arguments], stdout=full, stderr=subprocess.PIPE)
        assert result.returncode == 2 and b"No space left" in result.stderr
