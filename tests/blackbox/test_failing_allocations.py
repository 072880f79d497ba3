"""A failed allocation or thread start gives one line, or changes nothing: never a crash or other bytes."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support.program import BINARY, FIXTURES, TIMEOUT_S, index_of, is_mounted, output
from support.torch_files import save_zip, tensor

FAILING = Path(BINARY).parent / "tests/failing/ckptfs"
POINTS = int(os.environ.get("CKPTFS_FAILURE_POINTS", "25"))
SUFFIX = ".expected.json"


def run_failing(at, *args):
    environment = os.environ | {"CKPTFS_FAIL_AT": str(at)}
    return subprocess.run([FAILING, *args], capture_output=True, env=environment, timeout=TIMEOUT_S)


def assert_clean_failure(result, at):
    message = result.stderr.decode(errors="replace").splitlines()[-1:]
    assert result.returncode == 2, (at, result.stderr)
    assert "memory" in message[0] or "cannot start a thread" in message[0], (at, message)


def assert_survives_failures(*args, points=POINTS, reset=lambda: None):
    clean = run_failing(0, *args)
    calls = int(clean.stderr.split()[-1])
    assert clean.returncode in (0, 1) and calls > 0
    for at in random.Random(calls).sample(range(1, calls + 1), min(points, calls)):
        reset()
        result = run_failing(at, *args)
        if (result.returncode, result.stdout) != (clean.returncode, clean.stdout):
            assert_clean_failure(result, at)


@pytest.mark.parametrize("case", sorted(str(p.relative_to(FIXTURES)) for p in FIXTURES.rglob("*" + SUFFIX)))
def test_reading_each_fixture(case):
    checkpoint = FIXTURES / case.removesuffix(SUFFIX)
    options = ["-o", ",".join(json.loads((FIXTURES / case).read_text())["options"])]
    tensors = [f"tensors/{tensor['path']}" for tensor in index_of(checkpoint, *options)["tensors"][:3]]
    assert_survives_failures("cat", checkpoint, "metadata.json", *tensors, *options)


LLAMA = FIXTURES / "safetensors/llama"


@pytest.mark.parametrize(
    "command",
    [["ls"], ["ls", "--json"], ["cat", "transposed/f16/lm_head.weight", "packed/q8_0/lm_head.weight"]],
    ids=" ".join,
)
def test_each_command(command):
    assert_survives_failures(command[0], LLAMA, *command[1:], points=8 * POINTS)


def test_export(tmp_path):
    out = tmp_path / "out"
    assert_survives_failures(
        "export", LLAMA, "f32", out, points=8 * POINTS, reset=lambda: shutil.rmtree(out, ignore_errors=True)
    )


def test_a_mount_fails_whole_or_serves_on(tmp_path):
    model = FIXTURES / "safetensors/rounding.safetensors"
    expected = output("cat", model, "transposed/f16/ties")
    before_serving = int(run_failing(0, "cat", model, "metadata.json").stderr)
    served = refused = 0
    for at in range(before_serving - 10, before_serving + 40):
        result = run_failing(at, model, tmp_path)
        if result.returncode:
            assert_clean_failure(result, at)
            assert not is_mounted(tmp_path)
            refused += 1
            continue
        try:
            subprocess.run(["ls", "-l", tmp_path], capture_output=True)
            attempts = [
                subprocess.run(["cat", tmp_path / "transposed/f16/ties"], capture_output=True)
                for _ in range(2)
            ]
            assert expected in [attempt.stdout for attempt in attempts], at
            served += 1
        finally:
            subprocess.run(["fusermount3", "-uz", tmp_path], check=True)
    assert served and refused


def test_every_allocation_while_a_key_is_written(tmp_path):
    path = save_zip(tmp_path / "model", {"k" * 1000: 1, "w": tensor(1)})
    assert_survives_failures("cat", path, "metadata.json", points=10**6)
