"""transformers, diffusers and peft load models/safetensors/ from a mount."""

import json
import re
from pathlib import Path

import diffusers
import peft
import pytest
import quantisers
import torch
import transformers
from published import LLAMA, model_folder
from safetensors.torch import load_file, save_file
from support.program import mounted, output
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = "models/safetensors"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TOKENS = torch.tensor([[1, 5, 40, 7, 23]])


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def in_own_memory(model):
    """The order of torch's sums depends on alignment, which a mapped weight takes from its file."""
    for weight in model.parameters():
        weight.data = weight.data.clone()
    return model


def load_whole(folder):
    """In the dtype that the folder's config names."""
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    return in_own_memory(model)


def assert_same_logits(folder, original, variant, tokens=TOKENS):
    expected = in_own_memory(
        AutoModelForCausalLM.from_pretrained(original, dtype=DTYPES.get(variant, "auto"))
    )
    model = load_whole(folder / MODELS / variant)
    assert model.dtype == expected.dtype
    assert torch.equal(model(tokens).logits, expected(tokens).logits)


def tiny_llama(**settings):
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 50}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, **settings)
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("openai-community/gpt2", ["stored", "f16", "bf16"]),
        (LLAMA, ["f32", "f16"]),
    ],
)
def test_a_published_model_with_its_tokenizer(name, variants, tmp_path):
    snapshot = model_folder(name, tmp_path)
    original, text = AutoTokenizer.from_pretrained(snapshot), "The café's 42 cats"
    with mounted(snapshot) as mount:
        for variant in variants:
            tokenizer = AutoTokenizer.from_pretrained(mount / MODELS / variant)
            assert (tokenizer(text), tokenizer.chat_template) == (original(text), original.chat_template)
            assert_same_logits(mount, snapshot, variant, tokenizer(text, return_tensors="pt").input_ids)


def test_every_vocabulary_file_that_transformers_knows_is_carried(tmp_path):
    sources = Path(transformers.__file__).parent.glob("models/*/tokenization_*.py")
    tables = [
        table for path in sources for table in re.findall(r"VOCAB_FILES_NAMES = \{[^}]*", path.read_text())
    ]
    names = set(re.findall(r': "([^"]+)"', "".join(tables)))
    assert "merges.txt" in names
    for name in names:
        (tmp_path / name).write_text("{}")
    save_file({"w": torch.ones(2)}, tmp_path / "model.safetensors")
    with mounted(tmp_path) as mount:
        assert {path.name for path in (mount / MODELS / "f32").iterdir()} == names | {"model.safetensors"}


@pytest.mark.parametrize(("tied", "prefix"), [(True, ""), (False, "_orig_mod.")])
def test_a_folder_with_only_a_pickle(tmp_path, tied, prefix):
    model = tiny_llama(tie_word_embeddings=tied)
    model.save_pretrained(tmp_path / "original")
    model.config.save_pretrained(tmp_path / "pickled")
    torch.save(model.state_dict(prefix=prefix), tmp_path / "pickled" / "pytorch_model.bin")
    with mounted(tmp_path / "pickled") as mount:
        for variant in ["stored", *DTYPES]:
            assert_same_logits(mount, tmp_path / "original", variant)


def test_an_exported_folder_of_shards(tmp_path):
    tiny_llama().save_pretrained(tmp_path / "shards", max_shard_size="100KB")
    assert (tmp_path / "shards" / "model.safetensors.index.json").exists()
    output("export", tmp_path / "shards", "models", tmp_path / "models")
    assert_same_logits(tmp_path, tmp_path / "shards", "bf16")


@pytest.mark.parametrize("scheme", ["fp8_blocks", "gptq"])
def test_a_quantised_folder_equals_its_decoded_reference(tmp_path, scheme):
    model, stored = tiny_llama(), {}
    for name, weight in model.state_dict().items():
        if "_proj" not in name:
            stored[name] = weight
            continue
        layer = getattr(quantisers, scheme)(weight)
        stored |= {name.removesuffix("weight") + key: t.contiguous() for key, t in layer.parts.items()}
        weight.copy_(layer.decode(layer.parts, torch.float32))
    model.save_pretrained(tmp_path / "decoded")
    folder, config = tmp_path / "quantised", model.config.to_dict() | {"quantization_config": layer.settings}
    folder.mkdir()
    save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "quantize_config.json").write_text(json.dumps(layer.settings))
    with mounted(folder) as mount:
        for variant in DTYPES:
            assert_same_logits(mount, tmp_path / "decoded", variant)
            assert not (mount / MODELS / variant / "quantize_config.json").exists()
        assert load_file(mount / MODELS / "stored/model.safetensors").keys() == stored.keys()
        assert "quantization_config" in json.loads((mount / MODELS / "stored/config.json").read_text())


def tiny_pipeline():
    small = {"block_out_channels": [8], "layers_per_block": 1, "norm_num_groups": 4, "sample_size": 8}
    blocks = {"down_block_types": ["CrossAttnDownBlock2D"], "up_block_types": ["CrossAttnUpBlock2D"]}
    text = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = ["<|startoftext|>", "<|endoftext|>", "a</w>", "b</w>"]
    return diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(**small),
        unet=diffusers.UNet2DConditionModel(**small, **blocks, cross_attention_dim=16, attention_head_dim=2),
        text_encoder=transformers.CLIPTextModel(
            transformers.CLIPTextConfig(**text, vocab_size=4, bos_token_id=0, eos_token_id=1)
        ),
        tokenizer=transformers.CLIPTokenizer({w: i for i, w in enumerate(words)}, [], model_max_length=8),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


@pytest.mark.parametrize(("safe", "variant"), [(True, "bf16"), (False, "f32")])
def test_a_diffusers_pipeline(tmp_path, safe, variant):
    def weights_and_image(folder, **options):
        pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, torch_dtype=DTYPES[variant], **options)
        weights = [part.state_dict() for part in (pipeline.unet, pipeline.vae, pipeline.text_encoder)]
        seeded = torch.Generator().manual_seed(0)
        return weights, pipeline("a b", num_inference_steps=2, generator=seeded, output_type="pt").images

    tiny_pipeline().save_pretrained(tmp_path, safe_serialization=safe)
    expected_weights, expected_image = weights_and_image(tmp_path)
    with mounted(tmp_path) as mount:
        weights, image = weights_and_image(mount / MODELS / variant, use_safetensors=True)
        torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    torch.testing.assert_close(image, expected_image)  # the order of torch's sums depends on alignment


@pytest.mark.parametrize("safe", [True, False])
def test_a_lora_adapter(tmp_path, safe):
    model = tiny_llama()
    model.save_pretrained(tmp_path / "base")
    plain = model(TOKENS).logits
    settings = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, settings)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.copy_(weight.bfloat16())
    adapted.save_pretrained(tmp_path / "lora", safe_serialization=safe)
    with mounted(tmp_path / "lora") as mount:
        loaded = peft.PeftModel.from_pretrained(load_whole(tmp_path / "base"), mount / MODELS / "bf16")
        assert torch.equal(loaded(TOKENS).logits, adapted(TOKENS).logits)
        assert not torch.equal(loaded(TOKENS).logits, plain)
