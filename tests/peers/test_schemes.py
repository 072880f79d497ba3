"""Each scheme against its own library, on rows longer than the pieces that are decoded at once."""

import subprocess
import sys

import pytest
import quantisers
import torch
import transformers
from support.program import mounted
from support.reading import read_every_way

ROWS, COLUMNS = 96, 4192


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """In another process, as ModelOpt patches transformers."""
    folder = tmp_path_factory.mktemp("quantised")
    subprocess.run([sys.executable, quantisers.__file__, folder, str(ROWS), str(COLUMNS)], check=True)
    return folder


def assert_weight(mount, name, expected):
    """Compared as numbers: the libraries do not agree on the sign of zero."""
    for view, values in {"f32": expected, "bf16": expected.bfloat16()}.items():
        for folder, tensor in {".": values, "transposed": values.permute(*range(values.ndim)[::-1])}.items():
            ours = torch.frombuffer(
                bytearray(read_every_way(mount / folder / view / name)), dtype=tensor.dtype
            )
            assert torch.equal(ours.view(tensor.shape), tensor), (folder, view)


@pytest.mark.parametrize("variant", quantisers.VARIANTS)
def test_a_variant(saved, variant):
    ((name, expected),) = torch.load(saved / f"{variant}.pt").items()
    with mounted(saved / variant, "cache=never") as mount:
        assert_weight(mount, name, expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True},
        {"load_in_8bit": True},
    ],
    ids=["nf4", "int8"],
)
def test_transformers_loads_the_decoded_model_as_it_dequantises_it(settings, tmp_path):
    config = transformers.LlamaConfig(
        hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=2, vocab_size=32
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "plain")
    load = transformers.LlamaForCausalLM.from_pretrained
    quantization = transformers.BitsAndBytesConfig(**settings)
    model = load(tmp_path / "plain", quantization_config=quantization, dtype=torch.float32, device_map="cpu")
    model.save_pretrained(tmp_path / "quantised", max_shard_size="5KB")
    expected = model.dequantize(torch.float32).state_dict()
    with mounted(tmp_path / "quantised") as mount:
        assert len(mount.index()["decoded"]) == 14
        decoded = load(mount / "models/safetensors/f32")
        assert not hasattr(decoded.config, "quantization_config")
        ours = {name: tensor.clone() for name, tensor in decoded.state_dict().items()}
        del decoded
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)
