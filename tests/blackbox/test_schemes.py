"""Weights stored as codes and scales, against what each scheme's library decoded from the fixtures."""

import errno
import json
import os

import numpy as np
import pytest
from support.checkpoints import normal, save_safetensors
from support.program import index_of, mounted, output, refusal, run, simd_levels
from support.quantised import FOLDER, WEIGHTS, is_weight_of, parts_of, save_quantised, settings_of
from support.reading import read_every_way
from support.recipes import save_recipe

every_variant = pytest.mark.parametrize("variant", WEIGHTS)
NORM = {"norm.weight": normal(4)}
# Not needed for the weight: a scale of the input, a note of the usual order, and the usual order of groups.
OPTIONAL = ("input_scale", "weight_format", "g_idx")
# Their tensors do not show how zero points are stored, whether there are any, or an unusual block size.
NEED_A_CONFIG = ("gptq", "ct-packed", "ct-int8", "ct-fp8-ragged", "fp8-block", "fp8-experts")


def weight_bytes(checkpoint, variant, *args):
    return output("cat", checkpoint, "f32/" + WEIGHTS[variant]["name"], *args)


def assert_decoded(checkpoint, variant):
    assert is_weight_of(variant, weight_bytes(checkpoint, variant))


def skip_reason(checkpoint, name="layer.weight"):
    """Also checks that nothing of the layer is outside tensors/."""
    index = index_of(checkpoint)
    assert index["decoded"] == [] and [row["name"] for row in index["skipped"]] == [name]
    for tensor in index["tensors"]:
        if tensor["name"].startswith("layer."):
            refusal("cat", checkpoint, "f32/" + tensor["path"])
    return index["skipped"][0]["reason"]


def needed_parts(variant):
    optional = OPTIONAL[:-1] if "act-order" in variant else OPTIONAL
    return [name for name in parts_of(variant) if not name.endswith(optional)]


def renamed(parts, layer):
    return {name.replace("layer.", layer + "."): part for name, part in parts.items()}


@every_variant
def test_the_weight_is_the_librarys_at_each_level(variant):
    index = index_of(FOLDER / variant)
    (weight,) = index["decoded"]
    assert (weight["name"], weight["shape"]) == (WEIGHTS[variant]["name"], WEIGHTS[variant]["shape"])
    assert sorted(weight["parts"]) == sorted(parts_of(variant)) and index["skipped"] == []
    for level in simd_levels():
        assert is_weight_of(variant, weight_bytes(FOLDER / variant, variant, "-o", f"simd={level}")), level


@every_variant
def test_every_view_is_that_of_the_same_weight_stored_plainly(variant, tmp_path):
    layers, parts = ("gate_proj", "up_proj"), parts_of(variant)
    data = weight_bytes(FOLDER / variant, variant)
    weight = {WEIGHTS[variant]["name"]: np.frombuffer(data, np.float32).reshape(WEIGHTS[variant]["shape"])}
    unquantised = NORM | {"up_proj.bias": normal(32)}
    stored = renamed(parts, layers[0]) | renamed(parts, layers[1]) | unquantised
    plain = renamed(weight, layers[0]) | renamed(weight, layers[1]) | unquantised
    save_quantised(tmp_path / "quantised", settings_of(variant), stored)
    save_quantised(tmp_path / "plain", None, plain)

    def views(mount):
        files = (path.relative_to(mount.root) for path in mount.root.rglob("*") if path.is_file())
        return {
            p
            for p in files
            if len(p.parts) > 1 and not {"tensors", "models"} & {*p.parts} and p.stem != "index"
        }

    with mounted(tmp_path / "quantised", "cache=never") as ours, mounted(tmp_path / "plain") as theirs:
        files = views(theirs)
        assert views(ours) == files and any(path.parts[0] == "transposed" for path in files)
        for path in files:
            read = read_every_way if path.parent.name in ("f32", "bf16", "q8_0") else type(path).read_bytes
            assert read(ours / path) == (theirs / path).read_bytes(), path
        for name, (_, bits) in renamed(parts, layers[0]).items():
            assert (ours / "tensors" / name).read_bytes() == bits.tobytes()
        model = ours / "models/safetensors/f32"
        if variant != "gpt-oss":  # whose experts are given the axes that transformers wants
            assert run("diff", model, tmp_path / "plain").returncode == 0
        assert "quantization_config" not in (model / "config.json").read_text()


@every_variant
def test_a_recipe_slices_the_weight(variant, tmp_path):
    shape = WEIGHTS[variant]["shape"]
    whole = np.frombuffer(weight_bytes(FOLDER / variant, variant), np.float32).reshape(shape)
    rng = np.random.default_rng(len(variant))
    boxes = [[sorted(rng.choice(n + 1, 2, replace=False).tolist()) for n in shape] for _ in range(20)]
    segments = [{"tensor": WEIGHTS[variant]["name"], "slice": box, "dtype": "f32"} for box in boxes]
    recipe = save_recipe(tmp_path / "recipe.json", {"boxes": segments})
    expected = b"".join(whole[tuple(slice(*axis) for axis in box)].tobytes() for box in boxes)
    assert output("cat", FOLDER / variant, "recipes/boxes", "-o", f"recipe={recipe}") == expected


@every_variant
def test_each_part_in_a_shard_of_its_own(variant, tmp_path):
    shards = [
        {name: part} | {f"norm{i}": normal(4)} for i, (name, part) in enumerate(parts_of(variant).items())
    ]
    assert_decoded(save_quantised(tmp_path, settings_of(variant), *shards), variant)
    codes = min(tmp_path.glob("*.safetensors"))
    assert "open the folder" in skip_reason(codes, WEIGHTS[variant]["name"])


@every_variant
@pytest.mark.parametrize("config", [True, False], ids=["config", "bare"])
def test_a_shard_that_lacks_a_part_never_offers_the_codes(variant, config, tmp_path):
    parts = parts_of(variant)
    for missing in needed_parts(variant)[1:]:
        rest = {name: part for name, part in parts.items() if name != missing}
        folder = tmp_path / missing
        save_quantised(folder, config and settings_of(variant), rest | NORM, {missing: parts[missing]})
        assert skip_reason(min(folder.glob("*.safetensors")), WEIGHTS[variant]["name"])


@every_variant
def test_a_bare_file_is_decoded_only_where_its_tensors_leave_no_doubt(variant, tmp_path):
    path = save_safetensors(tmp_path / "weights", parts_of(variant) | NORM)
    if variant.startswith(NEED_A_CONFIG):
        assert "config.json" in skip_reason(path, WEIGHTS[variant]["name"])
    else:
        assert_decoded(path, variant)


@every_variant
def test_parts_whose_shapes_disagree_are_refused(variant, tmp_path):
    parts = parts_of(variant)
    for name in [name for name in parts if not name.endswith(("input_scale", "nf4", "fp4"))][1:]:
        dtype, bits = parts[name]
        wrong = np.resize(bits, (*bits.shape[:-1], 5 * bits.shape[-1] + 2) if bits.ndim else 7)
        folder = save_quantised(tmp_path / name, settings_of(variant), parts | {name: (dtype, wrong)})
        assert f"'{name}'" in refusal("ls", folder)


def packed_rows(codes, bits):
    """Each row as a little-endian stream of bits, in 32-bit words."""
    stream = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(stream.reshape(len(codes), -1), axis=-1, bitorder="little").view("<i4")


@pytest.mark.parametrize("seed", range(12))
def test_random_gptq_equals_the_arithmetic_in_numpy(seed, tmp_path):
    """Rows are longer than the pieces that are decoded at once, and the last group may be short."""
    rng = np.random.default_rng(seed)
    bits, size = (2, 3, 4, 8)[seed % 4], (16, 48, 128)[seed % 3]
    inputs, outputs = 32 * int(rng.integers(100, 200)), 32 * int(rng.integers(1, 3))
    groups = (rng.permutation(inputs) if seed < 8 else np.arange(inputs)) // size
    codes, zeros = (rng.integers(0, 2**bits, (rows, outputs)) for rows in (inputs, groups.max() + 1))
    scales = normal(*zeros.shape, seed=seed, dtype=np.float16)
    parts = {
        "qweight": packed_rows(codes.T.copy(), bits).T,
        "qzeros": packed_rows(zeros, bits),
        "scales": scales,
    }
    settings = settings_of("gptq-4-v2") | {"bits": bits, "group_size": size}
    save_quantised(tmp_path, settings, parts | {"g_idx": groups.astype(np.int32)})
    stored = (codes - zeros[groups]).astype(np.float32) * scales[groups].astype(np.float32)
    for level in simd_levels():
        with mounted(tmp_path, f"simd={level}", "cache=never") as mount:
            for view, values in {"f32": stored.T, "transposed/f32": stored}.items():
                same = read_every_way(mount / view / "weight") == values.tobytes()
                assert same, (level, view)


FP8 = ("F8_E4M3", np.uint8([[0x38, 0xC0]]))


@pytest.mark.parametrize(
    "tensors",
    [
        {"layer.weight": FP8, "layer.qscale_weight": np.float32(3)},
        {"layer.weight": FP8, "layer.scale_weight": np.float32(3)},
        {"layer.weight": FP8, "layer.input_scale": np.float32(3)},
        {"layer.weight": np.zeros((8, 1), np.uint8)},
        {
            "layer.weight": np.zeros((8, 4), np.uint32),
            "layer.scales": normal(8, 1),
            "layer.biases": normal(8, 1),
        },
        {"layer.weight._data": np.zeros((8, 4), np.int8), "layer.weight._scale": normal(8, 1)},
        {"layer.W_q": np.zeros((8, 4), np.uint8), "layer.scale": normal(8, 1), "layer.zero": normal(8, 1)},
        {"layer.codes": np.zeros((8, 4, 1), np.int16), "layer.scales": normal(8, 1, 1, 1)},
        {"layer.trellis": np.zeros((2, 2, 64), np.int16), "layer.suh": normal(32)},
    ],
    ids=["Mistral", "ComfyUI", "input scale", "bitsandbytes", "MLX", "quanto", "HQQ", "AQLM", "EXL3"],
)
def test_codes_in_a_bare_file_of_another_layout_are_skipped(tensors, tmp_path):
    assert "not supported" in skip_reason(save_safetensors(tmp_path / "weights", tensors | NORM))


def names_in(index):
    return [[row["name"] for row in index[rows]] for rows in ("decoded", "skipped")]


@pytest.mark.parametrize("settings", [None, {"quant_algo": "MIXED_PRECISION"}])
def test_fused_experts_are_decoded_or_skipped_one_by_one(settings, tmp_path):
    codes = np.zeros((2, 4, 8), np.uint8)
    tensors = {
        "experts.down_proj_weight_scale": ("F8_E4M3", codes[..., :1].copy()),
        "experts.down_proj": codes,
        "experts.up_proj": FP8,
        "experts.up_proj_weight_scale": np.float32(3),
        "experts.gate_proj": normal(4),
    }
    index = index_of(save_quantised(tmp_path, settings, tensors))
    assert names_in(index) == [["experts.up_proj"], ["experts.down_proj"]]
    refusal("cat", tmp_path, "f32/experts.down_proj")
    assert output("cat", tmp_path, "f32/experts.gate_proj") == tensors["experts.gate_proj"].tobytes()


def test_gpt_oss_scales_whose_blocks_are_in_another_shard(tmp_path):
    parts = parts_of("gpt-oss")
    stray = {"layer.up_proj_scales": parts["layer.down_proj_scales"]}
    shard = min(save_quantised(tmp_path, settings_of("gpt-oss"), parts | stray, NORM).glob("*.safetensors"))
    assert names_in(index_of(shard)) == [["layer.down_proj.weight"], ["layer.up_proj.weight"]]
    refusal("cat", shard, "f32/layer.up_proj_scales")


def test_a_bare_shard_with_only_codes_that_are_stored_as_floats(tmp_path):
    parts = parts_of("bnb-nf4-bf16-storage")
    save_quantised(tmp_path, None, {"layer.weight": parts.pop("layer.weight")} | NORM, parts)
    assert "open the folder" in skip_reason(min(tmp_path.glob("*.safetensors")))


def test_masks_and_tables_of_a_quantised_model_are_ordinary(tmp_path):
    tables = {"attn.causal_mask": np.ones((1, 1, 2, 2), np.uint8), "embed.position_ids": np.int32([[0, 1]])}
    save_quantised(tmp_path, settings_of("gptq-4"), parts_of("gptq-4") | tables)
    assert names_in(index_of(tmp_path)) == [["layer.weight"], []]


@pytest.mark.parametrize("rows", [128, 48])
@pytest.mark.parametrize("scheme", ["NVFP4", "MXFP8"])
def test_block_scales_that_may_be_in_tiles(scheme, rows, tmp_path):
    """comfy-kitchen reorders them, and pads them to multiples of 128 x 4."""
    ones = np.full((rows, 128), 0x38, np.uint8)
    parts = {
        "NVFP4": {
            "layer.weight": np.full((rows, 32), 0x22, np.uint8),
            "layer.weight_scale": ("F8_E4M3", np.full((128, 4), 0x38, np.uint8)),
            "layer.weight_scale_2": np.float32(1),
        },
        "MXFP8": {"layer.weight": ("F8_E4M3", ones), "layer.weight_scale": np.full((128, 4), 127, np.uint8)},
    }[scheme]
    path = save_safetensors(tmp_path / "model.safetensors", parts | NORM)
    assert "the order of its scales" in skip_reason(path)
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": {"quant_algo": scheme}}))
    if rows == 128:
        assert set(np.frombuffer(output("cat", path, "f32/layer.weight"), np.float32)) == {1}
    for key in ("_quantization_metadata", "quantization_config"):
        save_safetensors(path, parts | NORM, metadata={key: "{}"})
        assert "a file for ComfyUI" in skip_reason(path)


def test_a_block_size_that_is_written_as_text(tmp_path):
    settings = settings_of("ct-fp8-ragged")
    settings["config_groups"]["group_0"]["weights"]["block_structure"] = "24x40"
    assert_decoded(save_quantised(tmp_path, settings, parts_of("ct-fp8-ragged")), "ct-fp8-ragged")


@pytest.mark.parametrize("order", [1, -1])
def test_groups_that_differ_only_in_having_zero_points(order, tmp_path):
    variants = ("ct-packed-4", "ct-packed-4-asymmetric")
    groups = {name: settings_of(name)["config_groups"]["group_0"] for name in variants[::order]}
    settings = settings_of("ct-packed-4") | {"config_groups": groups}
    for variant in variants:
        parts = parts_of(variant)
        assert_decoded(save_quantised(tmp_path / variant, settings, parts), variant)
    zeros = {"layer.weight_zero_point": parts.pop("layer.weight_zero_point")}
    shards = save_quantised(tmp_path / "shards", settings, parts, zeros).glob("*.safetensors")
    assert "weight_zero_point' is missing" in skip_reason(min(shards))


def test_act_order_within_one_group_needs_no_index(tmp_path):
    parts = parts_of("gptq-4-one-group")
    del parts["layer.g_idx"]
    settings = settings_of("gptq-4-one-group") | {"desc_act": True}
    assert_decoded(save_quantised(tmp_path, settings, parts), "gptq-4-one-group")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "llama"}, "has no quantization_config"),
        ({"quantization": {"bits": 4, "group_size": 64}}, "no quant_method"),
    ],
)
def test_a_config_that_names_no_scheme(config, cause, tmp_path):
    (save_quantised(tmp_path, None, parts_of("gptq-4")) / "config.json").write_text(json.dumps(config))
    assert cause in skip_reason(tmp_path)


def test_fp8_that_nothing_scales_is_a_weight(tmp_path):
    save_quantised(tmp_path, None, {"layer.weight": FP8}, NORM)
    assert output("cat", tmp_path, "f32/layer.weight") == np.float32([1, -2]).tobytes()


def test_blocks_of_128_need_no_config_even_at_a_ragged_edge(tmp_path):
    scales = normal(2, 3)
    tensors = {"weight": ("F8_E4M3", np.full((130, 257), 0x38, np.uint8)), "weight_scale_inv": scales}
    expected = scales.repeat(128, 0).repeat(128, 1)[:130, :257]
    assert output("cat", save_safetensors(tmp_path / "weights", tensors), "f32/weight") == expected.tobytes()


@pytest.mark.parametrize("bits", range(1, 9))
def test_compressed_tensors_of_each_width_with_act_order(bits, tmp_path):
    rng = np.random.default_rng(bits)
    codes, groups, scales = rng.integers(0, 2**bits, (5, 96)), rng.permutation(96) // 32, normal(5, 3)
    parts = {
        "weight_packed": packed_rows(codes, bits),
        "weight_scale": scales,
        "weight_shape": np.int64([5, 96]),
    }
    weights = {"num_bits": bits, "strategy": "group", "group_size": 32, "actorder": "group"}
    settings = settings_of("ct-packed-4") | {"config_groups": {"0": {"weights": weights}}}
    save_quantised(tmp_path, settings, parts | {"weight_g_idx": groups.astype(np.int32)})
    expected = (codes - 2 ** (bits - 1)).astype(np.float32) * scales[:, groups]
    for level in simd_levels():
        assert output("cat", tmp_path, "f32/weight", "-o", f"simd={level}") == expected.tobytes(), level


def test_gpt_oss_under_its_original_names(tmp_path):
    parts = {name.replace("_proj_", "_proj."): part for name, part in parts_of("gpt-oss").items()}
    assert is_weight_of(
        "gpt-oss", output("cat", save_quantised(tmp_path, None, parts), "f32/layer.down_proj")
    )


def test_modelopt_gives_block_scales_four_axes(tmp_path):
    scales = normal(2, 1, 3, 1)
    parts = {"weight": ("F8_E4M3", np.full((256, 384), 0x38, np.uint8)), "weight_scale": scales}
    save_quantised(tmp_path, {"quant_algo": "FP8_PB_WO"}, parts)
    assert output("cat", tmp_path, "f32/weight") == np.broadcast_to(scales, (2, 128, 3, 128)).tobytes()


def rotation_at(location):
    return {"transform_config": {"config_groups": {"R": {"apply": [{"location": location}]}}}}


@pytest.mark.parametrize(
    ("variant", "change", "cause"),
    [
        ("gptq-4", {"quant_method": "aqlm"}, "'aqlm' is not supported"),
        ("fp8-block", {"quant_method": "quark"}, "'quark' is not supported"),
        ("gptq-4", {"checkpoint_format": "marlin"}, "'marlin' is not supported"),
        ("gptq-4", {"format": "gptq_v2"}, "disagree"),
        ("gptq-4", {"bits": 5}, "5 bits"),
        ("gptq-4", {"rotation": "hadamard"}, "rotates"),
        ("gptq-3", {"meta": {"quantizer": ["gptqmodel:6.1.0-dev"]}}, "either of two ways"),
        ("fp8-block", {"weight_block_size": None}, "the size of its blocks"),
        ("gptq-4", {"desc_act": "true"}, "desc_act must be true or false"),
        (
            "ct-packed-4",
            {"config_groups": {"0": {"weights": {"num_bits": "4"}}}},
            "num_bits must be a number",
        ),
        ("awq", {"version": "gemv"}, "'gemv' is not supported"),
        ("ct-packed-4", {"format": "marlin-24"}, "'marlin-24' is not supported"),
        ("ct-packed-4", rotation_at("input"), "rotates"),
        ("modelopt-nvfp4", {"quant_algo": "W4A8_AWQ"}, "'W4A8_AWQ' is not supported"),
    ],
)
def test_settings_that_are_not_understood_skip_the_weight(variant, change, cause, tmp_path):
    assert cause in skip_reason(save_quantised(tmp_path, settings_of(variant) | change, parts_of(variant)))


def test_a_rotation_that_is_folded_into_the_weights_changes_nothing(tmp_path):
    settings = settings_of("ct-packed-4") | rotation_at("weight_input")
    assert_decoded(save_quantised(tmp_path, settings, parts_of("ct-packed-4")), "ct-packed-4")


def test_a_smoothed_layer_is_skipped(tmp_path):
    parts = parts_of("modelopt-nvfp4") | {"layer.pre_quant_scale": normal(96)}
    index = index_of(save_quantised(tmp_path, settings_of("modelopt-nvfp4"), parts))
    assert index["decoded"] == [] and "pre_quant_scale" in index["skipped"][0]["reason"]


@pytest.mark.parametrize("activation", ["act", "gelu_impl"])
def test_awq_after_a_scaled_activation_is_skipped(activation, tmp_path):
    """AutoAWQ multiplies the weight by these scales, and its ScaledActivation divides the input by them."""
    parts = renamed(parts_of("awq"), "mlp.down_proj") | renamed(parts_of("awq"), "attn.out_proj")
    save_quantised(tmp_path, settings_of("awq"), parts | {f"mlp.{activation}.scales": normal(96)})
    index = index_of(tmp_path)
    assert names_in(index) == [["attn.out_proj.weight"], ["mlp.down_proj.weight"]]
    assert "at run time" in index["skipped"][0]["reason"]


V2 = json.dumps(settings_of("gptq-4-v2"), indent=1)


@pytest.mark.parametrize(
    "files",
    [
        {"quantize_config.json": V2.replace('"quant_method": "gptq",', ""), "config.json": "{}"},
        {"quantize_config.json": V2, "config.json": '{"quantization_config": {"quant_method": "gptq"}}'},
        {"config.json": f'{{"text_config": {{"quantization_config": {V2}}}}}'},
        {"config.json": f'{{"llm_config": {{"quantization_config": {V2}}}}}'},
        {
            "config.json": f'\ufeff{{"limit": [NaN, Infinity], "quantization_config": {V2}}}'.replace(
                "\n", "\r\n"
            )
        },
        {"config.json": f'{{"quantization_config": {V2.replace("gptq", "GPTQ")}}}'},
    ],
    ids=["quantize_config", "both", "text_config", "InternVL", "Windows and Python", "capitals"],
)
def test_where_and_how_the_config_is_written(files, tmp_path):
    save_quantised(tmp_path, None, parts_of("gptq-4-v2"))
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    assert_decoded(tmp_path, "gptq-4-v2")


def test_two_configs_that_disagree_skip_the_weight(tmp_path):
    save_quantised(tmp_path, settings_of("gptq-4"), parts_of("gptq-4"))
    (tmp_path / "quantize_config.json").write_text(V2)
    assert "disagree on checkpoint_format" in skip_reason(tmp_path)


@pytest.mark.parametrize("variant", ["gptq-4", "fp8-block", "ct-packed-4"])
def test_a_damaged_config_skips_the_weight_and_says_where(variant, tmp_path):
    config = save_quantised(tmp_path, settings_of(variant), parts_of(variant)) / "config.json"
    config.write_text(config.read_text()[:-1])
    assert "config.json: invalid JSON at line 1" in skip_reason(tmp_path)


@pytest.mark.parametrize(
    ("bits", "subtracted"),
    [(2, [0x55555555]), (3, [0x24924924, 0x92492492, 0x49249249]), (4, [0x11111111]), (8, [0x01010101])],
)
def test_gptqmodel_subtracts_from_whole_words_of_zero_points(bits, subtracted, tmp_path):
    """As its convert_gptq_v2_to_v1_format does, so a zero point of 0 borrows from the next."""
    variant = f"gptq-{bits}"
    parts, settings = (
        parts_of(variant),
        settings_of(variant) | {"meta": {"quantizer": ["optimum:2", "gptqmodel:5.8.0"]}},
    )
    zeros = np.random.default_rng(bits).integers(0, 2**32, parts["layer.qzeros"][1].shape, np.uint32)
    zeros[0, 0] &= 0xFFFFFF00
    first = {"layer.qzeros": ("I32", zeros - np.resize(np.uint32(subtracted), zeros.shape))}
    save_quantised(tmp_path / "first", settings, parts | first)
    second = {"layer.qzeros": ("I32", zeros)}
    save_quantised(tmp_path / "second", settings | {"checkpoint_format": "gptq_v2"}, parts | second)
    views = ("f32/layer.weight", "transposed/f32/layer.weight")
    assert output("cat", tmp_path / "first", *views) == output("cat", tmp_path / "second", *views)


def test_gptqmodel_7_subtracts_from_each_zero_point_of_3_bits(tmp_path):
    settings = settings_of("gptq-3") | {"meta": {"quantizer": "gptqmodel:7.0.0"}}
    assert_decoded(save_quantised(tmp_path, settings, parts_of("gptq-3")), "gptq-3")


@pytest.mark.parametrize("group", [3, -1])
def test_a_group_without_scales_fails_the_read(group, tmp_path):
    parts = parts_of("gptq-4") | {"layer.g_idx": np.int32([0] * 95 + [group])}
    with mounted(save_quantised(tmp_path, settings_of("gptq-4"), parts)) as mount:
        for view in ("f32", "transposed/f32"):
            with pytest.raises(OSError, match=os.strerror(errno.EIO)):
                (mount / view / "layer.weight").read_bytes()
        assert "g_idx names a group outside the 3" in mount.log()


@pytest.mark.parametrize("variant", ["gptq-4-act-order", "awq", "bnb-nf4-double", "ct-nvfp4"])
def test_a_change_to_the_shard_of_any_part_fails_the_read(variant, tmp_path):
    parts = parts_of(variant)
    save_quantised(tmp_path, settings_of(variant), *({name: part} for name, part in parts.items()))
    for name, shard in zip(parts, sorted(tmp_path.glob("*.safetensors")), strict=True):
        if "quant_state" not in name:
            with mounted(tmp_path) as mount, pytest.raises(OSError, match=os.strerror(errno.EIO)):
                os.utime(shard, (1, 1))
                (mount / "f32/layer.weight").read_bytes()
