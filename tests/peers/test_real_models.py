"""Published safetensors models, mounted straight from the Hugging Face cache."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from safetensors import safe_open
from support.expected import float_views, torch_bytes
from support.program import mounted


@pytest.mark.parametrize("model", ["openai-community/gpt2", "google/flan-t5-small"])
def test_every_tensor_equals_torch(model):
    snapshot = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
    with mounted(snapshot.parents[1]) as mount, safe_open(snapshot / "model.safetensors", "pt") as file:
        listed = {tensor["name"]: tensor for tensor in mount.index()["tensors"]}
        assert listed and sorted(listed) == sorted(file.keys())
        for name, entry in listed.items():
            tensor = file.get_tensor(name)
            assert entry["shape"] == list(tensor.shape)
            for view, expected in (float_views(tensor) | {"tensors": torch_bytes(tensor)}).items():
                assert (mount / view / entry["path"]).read_bytes() == expected, f"{view}/{name}"
