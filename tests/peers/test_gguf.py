"""GGUF files and models/gguf/ against llama.cpp, libggml and the gguf package."""

import filecmp
import json

import gguf
import libggml
import llama_cpp
import numpy as np
import pytest
import transformers
from support.gguf_models import MODELS, TYPES, save_model
from support.program import mounted

PROMPT = "The capital of France is"
# With those of models/gguf/, all that llama-quantize writes without an importance matrix.
OTHER_TYPES = ["q2_k", "q3_k_m", "iq3_s", "iq4_nl", "iq4_xs", "tq1_0", "tq2_0", "mxfp4_moe"]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """Saved again first, since the converter refuses the attention masks in the published file."""
    folder = tmp_path_factory.mktemp("gpt2")
    for loader in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer):
        loader.from_pretrained("openai-community/gpt2").save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"n_ctx": config["n_positions"]}))
    llama_cpp.run("convert_hf_to_gguf.py", folder, "--outtype", "f16", "--outfile", folder / "f16.gguf")
    return folder / "f16.gguf"


@pytest.fixture(scope="module")
def gpt2_q4_k_m(gpt2):
    return llama_cpp.quantize(gpt2, gpt2.with_name("q4_k_m.gguf"), "q4_k_m")


def assert_reads_as_the_real_readers(path):
    reader = gguf.GGUFReader(path)
    with mounted(path) as mount:
        listed = [(each["name"], each["dtype"], each["shape"]) for each in mount.index()["tensors"]]
        assert listed == [
            (t.name, t.tensor_type.name.lower(), t.shape.tolist()[::-1]) for t in reader.tensors
        ]
        for tensor, (name, dtype, _) in zip(reader.tensors, listed, strict=True):
            raw, values = ((mount / view / name).read_bytes() for view in ("tensors", "f32"))
            assert raw == tensor.data.tobytes(), name
            expected = gguf.dequantize(tensor.data, tensor.tensor_type).reshape(-1)
            assert np.array_equal(np.frombuffer(values, np.float32), expected), name
            if dtype not in ("f32", "f16", "bf16"):
                assert values == libggml.dequantize(dtype, raw).tobytes(), name
        keys = {
            name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")
        }
        assert json.loads((mount / "metadata.json").read_text()) == keys


@pytest.mark.parametrize("kind", TYPES + OTHER_TYPES)
def test_what_llama_quantize_writes_is_read(tmp_path, kind):
    assert_reads_as_the_real_readers(
        llama_cpp.quantize(save_model(tmp_path, "4-experts"), tmp_path / "q", kind)
    )


def test_a_real_model_is_read(gpt2_q4_k_m):
    assert_reads_as_the_real_readers(gpt2_q4_k_m)


@pytest.mark.parametrize("requantise", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_every_type_is_the_file_that_llama_quantize_writes(tmp_path, name, requantise):
    source = save_model(tmp_path, name)
    if requantise:
        source = llama_cpp.quantize(source, tmp_path / "first", "q5_k_m")
    with mounted(source) as mount:
        for kind in TYPES:
            theirs = llama_cpp.quantize(source, tmp_path / "theirs", kind, "--allow-requantize")
            assert (mount / f"models/gguf/{kind}.gguf").read_bytes() == theirs.read_bytes(), kind


@pytest.mark.parametrize("kind", TYPES)
def test_a_real_model_is_the_file_that_llama_quantize_writes(gpt2, tmp_path, kind):
    theirs = llama_cpp.quantize(gpt2, tmp_path / "theirs", kind)
    with mounted(gpt2) as mount:
        assert filecmp.cmp(mount / f"models/gguf/{kind}.gguf", theirs, shallow=False)
    theirs.unlink()


def as_it_is(source, folder):
    return source


def in_parts(source, folder):
    llama_cpp.run("llama-gguf-split", "--split-max-tensors", 60, source, folder / "part")
    return folder


def aligned_to_256(source, folder):
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(folder / "aligned", "gpt2")
    writer.add_custom_alignment(256)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    llama_cpp.finish(writer)
    return folder / "aligned"


@pytest.mark.parametrize("arranged", [as_it_is, in_parts, aligned_to_256])
def test_llama_cpp_generates_the_same_tokens_from_the_mount(gpt2, gpt2_q4_k_m, tmp_path, arranged):
    with mounted(arranged(gpt2, tmp_path)) as mount:
        for kind, file in {"q4_k_m": gpt2_q4_k_m, "stored": gpt2}.items():
            expected = llama_cpp.generate(file, PROMPT, 16)
            assert len(expected.split()) > len(PROMPT.split()) + 8
            assert llama_cpp.generate(mount / f"models/gguf/{kind}.gguf", PROMPT, 16) == expected
