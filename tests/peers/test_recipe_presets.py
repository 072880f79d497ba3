"""-o recipe=llama2c on a checkpoint as llama2.c's training saves it."""

import pytest
import torch
from support.program import output
from support.recipes import llama, llama2c_bytes, with_llama2c_names


@pytest.mark.parametrize(("tied", "prefix"), [(True, "_orig_mod."), (False, "")])
def test_llama2c_from_its_own_checkpoint(tmp_path, tied, prefix):
    config, weights = llama(tied=tied)
    state = {name: torch.from_numpy(w) for name, w in with_llama2c_names(config, weights).items()}
    state.setdefault("output.weight", state["tok_embeddings.weight"].detach())
    checkpoint = {
        "model": {prefix + name: w for name, w in state.items()},
        "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}},
        "model_args": {"dim": 32, "n_layers": 11, "n_heads": 4, "n_kv_heads": 2, "max_seq_len": 24},
    }
    torch.save(checkpoint, tmp_path / "ckpt.pt")
    written = output("cat", tmp_path / "ckpt.pt", "recipes/llama2c.bin", "-o", "recipe=llama2c")
    assert written == llama2c_bytes(config, weights)
