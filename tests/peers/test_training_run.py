"""check and diff on two steps of a real training run, and on a quantised copy of it."""

import gguf
import llama_cpp
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.inspection import distance, figures, report
from transformers import LlamaConfig, LlamaForCausalLM

POISONED, PLACE = "model.layers.1.mlp.up_proj.weight", [17, 40]
TEXT = b"Each tensor is a file, and each view is computed only when it is read. " * 8


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """The folder, and the weights at steps 20 and 30. The later step has the NaN."""
    folder = tmp_path_factory.mktemp("run")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=256, **sizes))
    model.model.embed_tokens.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    tokens, losses, weights = torch.tensor(list(TEXT)).reshape(4, -1), [], {}
    for step in range(1, 31):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step == 30:
            model.state_dict()[POISONED][tuple(PLACE)] = torch.nan
        if step in (20, 30):
            model.save_pretrained(folder / f"step-{step}")
            torch.save(optimizer.state_dict(), folder / f"step-{step}" / "optimizer.pt")
            torch.save({"step": step, "model": model.state_dict()}, folder / f"step-{step}.pt")
            weights[step] = {name: tensor.numpy().copy() for name, tensor in model.state_dict().items()}
    assert losses[-1] < losses[0] / 1.5
    return folder, weights[20], weights[30]


def assert_ranked_as_numpy_does(found, a, b):
    expected = {name: distance(a[name], b[name]) for name in a}
    changed = [name for name in a if expected[name]["changed"]]
    ranked = sorted(changed, key=lambda name: (-expected[name]["nan_inf"], -expected[name]["rel_l2"]))
    assert [row["name"] for row in found["changed"]] == ranked
    assert found["equal"] == len(a) - len(ranked)
    for row in found["changed"]:
        assert figures(row) == pytest.approx(expected[row["name"]], rel=1e-12)


def test_check_names_the_tensor_and_the_position(training):
    folder, _, _ = training
    assert report(0, "check", folder / "step-20")["tensors"] == []
    found = report(1, "check", folder / "step-30")
    assert [(row["name"], row["nan"], row["first_nan"]) for row in found["tensors"]] == [(POISONED, 1, PLACE)]
    assert found["unread"] == ["optimizer.pt"]
    assert report(1, "check", folder / "step-30.pt", "-o", "key=model")["tensors"] == found["tensors"]


def test_diff_ranks_the_changes_as_numpy_does(training):
    folder, before, after = training
    found = report(1, "diff", folder / "step-20", folder / "step-30")
    assert_ranked_as_numpy_does(found, before, after)
    assert (found["changed"][0]["name"], found["equal"]) == (POISONED, 1)
    assert report(1, "diff", folder / "step-20", folder / "step-30.pt", "--key-b", "model") == found


def test_diff_against_narrowed_and_quantised_copies(training):
    folder, weights, _ = training
    narrowed = {name: torch.from_numpy(values).bfloat16() for name, values in weights.items()}
    save_file(narrowed, folder / "bf16.safetensors")
    found = report(1, "diff", folder / "step-20", folder / "bf16.safetensors")
    assert_ranked_as_numpy_does(found, weights, {name: t.float().numpy() for name, t in narrowed.items()})

    kind, writer, decoded = gguf.GGMLQuantizationType.Q4_0, gguf.GGUFWriter(folder / "q4.gguf", "llama"), {}
    for name, values in weights.items():
        blocks = gguf.quantize(values, kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
        decoded[name] = np.asarray(gguf.dequantize(blocks, kind))
    llama_cpp.finish(writer)
    assert_ranked_as_numpy_does(report(1, "diff", folder / "step-20", folder / "q4.gguf"), weights, decoded)
