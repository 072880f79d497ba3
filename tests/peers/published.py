"""Models from the Hugging Face hub."""

import warnings
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model_folder(name, scratch):
    """Not every mirror of the hub has LLAMA; its stand-in has as many layers, and random weights."""
    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    except (HfHubHTTPError, LocalEntryNotFoundError):
        if name != LLAMA:
            raise
    warnings.warn(f"{name} DID NOT DOWNLOAD; testing a random Llama in its place", stacklevel=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": len(tokenizer)}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=30, num_attention_heads=8, num_key_value_heads=2
    )
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(scratch)
    tokenizer.save_pretrained(scratch)
    return scratch
