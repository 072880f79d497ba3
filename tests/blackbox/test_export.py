import os
import pty
import resource
import signal
import subprocess

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors, save_sparse
from support.program import BINARY, mounted, output, refusal, wait_until

TENSORS = {"w": normal(1200, 1024), "b": normal(7, seed=1), "none": normal(0)}


@pytest.fixture
def model(tmp_path):
    return save_safetensors(tmp_path / "in" / "model.safetensors", TENSORS)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def contents(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def test_a_file_goes_to_a_name_or_into_a_folder(model, out):
    output("export", model, "f16/w", out / "half")
    output("export", model, "f64/b", out)
    assert contents(out) == {
        "half": TENSORS["w"].astype(np.float16).tobytes(),
        "b": TENSORS["b"].astype(np.float64).tobytes(),
    }


def test_the_whole_tree_equals_the_mount(tmp_path, out):
    model = save_safetensors(tmp_path / "small", {"w": normal(4, 256)})
    output("export", model, "/", out / "tree")
    with mounted(model) as mount:
        assert contents(out / "tree") == contents(mount.root)


def test_nothing_is_overwritten_without_force_and_then_nothing_is_written(model, out):
    (out / "b").write_bytes(b"mine")
    assert "--force" in refusal("export", model, "f32", out)
    assert "not a folder" in refusal("export", model, "f32", out / "b", "--force")
    assert contents(out) == {"b": b"mine"}
    output("export", model, "f32", out, "--force")
    assert contents(out) == {name: tensor.tobytes() for name, tensor in TENSORS.items()}


def test_a_source_or_a_special_file_is_never_overwritten(model, out):
    before = model.read_bytes()
    (out / "link").symlink_to(model)
    os.link(model, out / "twin")
    for destination in (model, out / "link", out / "twin"):
        assert "never overwritten" in refusal("export", model, "f32/b", destination, "--force")
    os.mkfifo(out / "pipe")
    assert "not a regular file" in refusal("export", model, "f32/b", out / "pipe", "--force")
    assert model.read_bytes() == before


def test_a_private_checkpoints_copy_is_private(model, out):
    for mode in (0o600, 0o644):
        model.chmod(mode)
        output("export", model, "f32/b", out / "b", "--force")
        assert (out / "b").stat().st_mode & 0o777 == mode & ~current_umask()


def test_a_groups_checkpoint_is_not_opened_to_another_group(model, out, as_root):
    os.chown(model, 1234, 1234)
    model.chmod(0o640)
    output("export", model, "f32/b", out / "b", umask=0o022)
    assert ((out / "b").stat().st_gid, (out / "b").stat().st_mode & 0o777) == (1234, 0o640)


def test_a_private_recipe_does_not_decide_who_reads(model, tmp_path, as_root):
    os.chown(model, 1234, 1234)
    model.chmod(0o640)
    recipe = tmp_path / "recipe.json"
    recipe.write_text('{"version": 1, "files": {"x": [{"tensor": "b"}]}}')
    recipe.chmod(0o600)
    with mounted(model, "allow_other", f"recipe={recipe}") as mount:
        status = (mount / "recipes/x").stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 1234, 0o440)


def current_umask():
    mask = os.umask(0)
    os.umask(mask)
    return mask


def test_a_failure_leaves_no_part_and_keeps_the_old_file(model, out, tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (out / "w").write_bytes(b"old")
    assert "too large" in refusal("export", model, "f32/w", out, "--force", preexec_fn=small_files)
    broken = save_safetensors(
        tmp_path / "nan", {"w": np.append(TENSORS["w"], np.full(32, np.nan, np.float32))}
    )
    assert "NaN" in refusal("export", broken, "packed/q8_0", out / "new")
    assert "No such file" in refusal("export", model, "f32", out / "a" / "b")
    assert contents(out) == {"w": b"old"}


def test_a_full_disk_leaves_nothing(model, out, as_root):
    script = (
        'mount -t tmpfs -o size=1m full "$1" && { "$0" export "$2" f32/w "$1"; echo "$?" $(ls -A "$1"); }'
    )
    result = subprocess.run(["unshare", "-m", "sh", "-c", script, BINARY, out, model], capture_output=True)
    assert result.stdout == b"2\n" and b"No space left" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(tmp_path, out, number):
    model = save_sparse(tmp_path / "large", {"w": (1 << 20, 4096)})

    def default_signals():
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(
        [BINARY, "export", model, "packed/q2_k/w", out], preexec_fn=default_signals
    ) as export:
        wait_until(lambda: os.listdir(out), "the export to begin")
        export.send_signal(number)
    assert export.returncode == -number
    assert os.listdir(out) == []


def test_a_terminal_shows_the_rate_and_the_time_left(model, out):
    ours, theirs = pty.openpty()
    subprocess.run([BINARY, "export", model, "f32", out], stderr=theirs, check=True)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"MB/s" in shown and b"left" in shown


def test_a_link_to_a_pipe_or_to_the_standard_output_is_not_replaced(model, out):
    os.mkfifo(out / "pipe")
    (out / "link").symlink_to("pipe")
    assert "ckptfs cat" in refusal("export", model, "index.json", out / "link", "--force")
    (out / "stdout").symlink_to("/proc/self/fd/1")
    with (out / "redirected").open("wb") as redirected:
        command = [BINARY, "export", model, "index.json", out / "stdout", "--force"]
        assert subprocess.run(command, stdout=redirected).returncode == 2
    assert (out / "link").is_symlink() and (out / "stdout").is_symlink()
