"""Real checkpoints that torch.save() wrote, against torch.load()."""

import errno
import json
import os

import pytest
import torch
from huggingface_hub import snapshot_download
from support.expected import torch_bytes
from support.program import mounted
from support.torch_names import named_tensors
from transformers import GPT2Config, GPT2LMHeadModel

BOTH_FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def path(tmp_path):
    """Removed at once, since pytest would keep gigabytes."""
    file = tmp_path / "checkpoint"
    yield file
    file.unlink()


@pytest.fixture(scope="module")
def gpt2():
    snapshot = snapshot_download("openai-community/gpt2", allow_patterns=["*.json", "model.safetensors"])
    return GPT2LMHeadModel.from_pretrained(snapshot)


def assert_serves(mount, loaded, views=("tensors", "bf16")):
    expected = dict(named_tensors(loaded))
    index = mount.index()
    assert expected and [entry["name"] for entry in index["tensors"]] == list(expected)
    assert index["format"] == "pytorch" and not index["skipped"]
    for entry in index["tensors"]:
        tensor = expected[entry["name"]]
        assert entry["shape"] == list(tensor.shape)
        for view in views:
            values = tensor if view == "tensors" else tensor.float().bfloat16()
            same = (mount / view / entry["path"]).read_bytes() == torch_bytes(values)
            assert same, f"{view}/{entry['name']}"


@BOTH_FORMATS
@pytest.mark.parametrize("whole_module", [False, True], ids=["state_dict", "module"])
def test_gpt2(path, gpt2, whole_module, zipped):
    torch.save(gpt2 if whole_module else gpt2.state_dict(), path, _use_new_zipfile_serialization=zipped)
    with mounted(path) as mount:
        assert_serves(mount, torch.load(path, weights_only=False))


@BOTH_FORMATS
def test_training_checkpoint_with_adam_state(path, zipped):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=4, n_embd=64))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4, amsgrad=True)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 5])
    for tokens in torch.randint(0, 50257, (2, 1, 16)):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        scheduler.step()
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    checkpoint = {f"{name}_state_dict": part.state_dict() for name, part in parts.items()}
    checkpoint |= {"epoch": 2, "loss": loss, "rng": torch.get_rng_state(), "config": model.config}
    torch.save(checkpoint, path, _use_new_zipfile_serialization=zipped)
    loaded = torch.load(path, weights_only=False)
    with mounted(path) as mount:
        assert_serves(mount, loaded)
        metadata = json.loads((mount / "metadata.json").read_text())
    assert (metadata["epoch"], metadata["config"]["n_embd"]) == (2, 64)
    assert metadata["optimizer_state_dict"]["param_groups"][0]["lr"] == scheduler.get_last_lr()[0]
    with mounted(path, "key=model_state_dict") as mount:
        assert_serves(mount, loaded["model_state_dict"])


@pytest.mark.parametrize("wrap", [torch.nn.DataParallel, torch.fx.symbolic_trace])
def test_a_wrapped_module_gives_its_state_dict(path, wrap):
    convolution = torch.nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    module = wrap(torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(4)))
    torch.save(module, path)
    with mounted(path) as mount:
        assert_serves(mount, module)


def test_what_a_lazy_module_has_not_made_is_skipped(path):
    module = torch.nn.LazyBatchNorm1d()
    torch.save(module, path)
    unmade = [name for name, tensor in module.state_dict().items() if torch.nn.parameter.is_lazy(tensor)]
    with mounted(path) as mount:
        assert unmade and [entry["name"] for entry in mount.index()["skipped"]] == unmade


@BOTH_FORMATS
def test_dynamically_quantized_layers(path, zipped):
    model = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(70, 30)))
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=zipped)
    with mounted(path) as mount:
        for name, tensor in named_tensors(torch.load(path, weights_only=False)):
            assert (mount / "f32" / name).read_bytes() == torch_bytes(tensor.dequantize()), name


def test_checkpoint_over_4_gib(path, tmp_path):
    """One storage is itself over 4 GiB, and the others lie beyond it. A sparse file spares the memory."""
    rows, columns = 4100, 1 << 18
    huge = torch.from_file(str(tmp_path / "sparse"), True, rows * columns, dtype=torch.float32)
    os.unlink(tmp_path / "sparse")
    huge = huge.view(rows, columns)
    for row in [*range(0, rows, 41), *range(4090, rows)]:
        huge[row].normal_()
    small = {"end": huge[-3:, 5:900].t(), "after": torch.randn(300, 7).bfloat16(), "last": torch.arange(9)}
    torch.save({"huge": huge} | small, path)
    del huge, small
    assert path.stat().st_size > 1 << 32
    loaded = torch.load(path, mmap=True)
    with mounted(path) as mount:
        assert [entry["name"] for entry in mount.index()["tensors"]] == list(loaded)
        for name, tensor in loaded.items():
            with (mount / "tensors" / name).open("rb") as file:
                same = all(file.read(part.nbytes) == torch_bytes(part) for part in tensor.split(4))
                assert same and not file.read(), name


@BOTH_FORMATS
@pytest.mark.parametrize("new_rows", [10, 1024, 2000])
def test_saving_over_a_mounted_checkpoint(path, new_rows, zipped):
    def save(rows):
        state = {"w": torch.randn(rows, 512), "t": torch.randn(512, rows).t()}
        torch.save(state, path, _use_new_zipfile_serialization=zipped)
        return state

    old = save(1024)
    with mounted(path) as mount, (mount / "tensors/w").open("rb") as cached:
        while cached.read(4096):
            pass
        new = save(new_rows)
        for file in "f16/w", "tensors/t", "f32/t":
            with pytest.raises(OSError) as raised:
                (mount / file).read_bytes()
            assert raised.value.errno == errno.EIO
        assert os.pread(cached.fileno(), 4096, 0) == torch_bytes(old["w"])[:4096]
        assert mount.index()["tensors"][0]["shape"] == [1024, 512]
        assert mount.log().count("\n") == 1 and "remount" in mount.log()
    with mounted(path) as mount:
        assert_serves(mount, new)
