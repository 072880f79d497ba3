"""PyTorch files that are sound. test_fixtures.py compares the fixtures' values with torch's."""

import json
import pathlib
import pickle
import shutil

import numpy as np
import pytest
from support.limits import capped_refusal
from support.program import FIXTURES, index_of, mounted, output, refusal, run
from support.reading import read_every_way
from support.torch_files import (
    Call,
    Global,
    Storage,
    pickled,
    save_legacy,
    save_records,
    save_zip,
    strided,
    tensor,
)

FOLDER = FIXTURES / "pytorch"
LEFT_OUT = "<left out: past the limit of metadata>"


def names(path, *args):
    return [entry["name"] for entry in index_of(path, *args)["tensors"]]


def metadata(path):
    return json.loads(output("cat", path, "metadata.json"))


def floats(path, name):
    return np.frombuffer(output("cat", path, f"f32/{name}"), np.float32).tolist()


@pytest.mark.parametrize("file", ["views.pt", "legacy-views.pt", "deflated.pt"])
def test_fortran_order_reads_in_row_major_order(file):
    assert index_of(FOLDER / file)["format"] == "pytorch"
    assert output("cat", FOLDER / file, "tensors/fortran") == np.arange(1, 25, dtype="<i8").tobytes()


@pytest.mark.parametrize("save", [save_zip, save_legacy])
def test_random_strides_match_numpy(tmp_path, save):
    rng = np.random.default_rng(3)
    storages = [rng.integers(0, 250, 40000).astype(dtype) for dtype in ("u1", "f2", "f4", "i8")]
    tensors, expected = {}, {}
    while len(tensors) < 150:
        storage, rank = storages[rng.integers(4)], rng.integers(6)
        shape = tuple(rng.choice([1, 2, 3, 7, 17, 70], rank).tolist())
        strides = tuple(rng.choice([0, 1, 1, 2, 7, 17, 70, 500], rank).tolist())
        span = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if span < storage.size and np.prod(shape) < 200000:
            name, offset = f"t{len(tensors)}", int(rng.integers(storage.size - span))
            tensors[name] = strided(storage, offset, shape, strides)
            steps = [step * storage.itemsize for step in strides]
            expected[name] = np.lib.stride_tricks.as_strided(storage[offset:], shape, steps)
    with mounted(save(tmp_path / "model", tensors)) as mount:
        for name, array in expected.items():
            assert read_every_way(mount / "tensors" / name) == array.tobytes(), name
            assert (mount / "f32" / name).read_bytes() == array.astype("f4").tobytes(), name


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("container", ["", "legacy-"])
def test_plain_values_go_to_metadata(container, protocol):
    found = metadata(FOLDER / f"{container}training-{protocol}.pt")
    group = found.pop("optimizer")["param_groups"][0]
    assert (group["lr"], group["betas"], group["params"]) == (3e-4, [0.9, 0.999], [0, 1])
    assert found == {
        "kinds": [None, "between", None, [None, 7], {"rate": 0.5}],
        "epoch": 3,
        "args": {"lr": 0.1, "name": "caf\u00e9", "out": "/runs/a", "mode": "fast"},
        "numbers": [
            -1,
            255,
            65536,
            -(2**40),
            str(2**63),
            str(-(2**100)),
            "<integer>",
            "Infinity",
            True,
            None,
        ],
        "numpy": [0.5, 2.0, 0.1, -2, str(2**64 - 1), True],
        "arrays": [[0, 1, 2], [0.0, 1.0], "<numpy.ndarray>", ["a", 1]],
        "torch": ["cpu", "torch.float16", [2, 3]],
        "containers": [[4], [5], [], {}, {"a": [1]}, {"a": 2}],
        "bytes": ["text", "<bytes>"],
    }


def test_other_metadata(tmp_path):
    assert metadata(FOLDER / "sharded") == {"head._extra_state": "no tensor"}
    assert metadata(FOLDER / "distributed") == {"run.step": 7}
    assert metadata(FOLDER / "module.pt")["ema"]["head"]["in_features"] == 3
    objects = [Call("a.Empty"), Call("a.Both", 1, tensor(1), state={"x": 2}), Storage(np.zeros(1))]
    assert metadata(save_zip(tmp_path / "model", objects)) == {
        "value": ["<a.Empty>", {"0": 1, "x": 2}, "<storage>"]
    }


def test_key_selects_a_part():
    assert names(FOLDER / "training-2.pt", "-o", "key=model") == ["weight", "bias"]
    assert "model, optimizer" in refusal("ls", FOLDER / "training-2.pt", "-o", "key=state_dict")


def test_a_module_keeps_the_order_of_its_state_dict():
    expected = json.loads((FOLDER / "module.pt.expected.json").read_text())["tensors"]
    assert names(FOLDER / "module.pt") == list(expected)


def test_quantized_tensors_are_decoded():
    decoded = {entry["name"]: entry for entry in index_of(FOLDER / "quantized.pt")["decoded"]}
    assert (decoded["strided"]["scheme"], decoded["strided"]["parts"]) == ("per_tensor_affine", ["strided"])
    assert decoded["float_zeros"]["scheme"] == "per_channel_affine"


def test_tensors_that_cannot_be_served_are_skipped():
    path = FOLDER / "unserved.pt"
    reasons = {entry["name"]: entry["reason"] for entry in index_of(path)["skipped"]}
    causes = {"coo": "sparse", "csr": "sparse", "meta": "meta", "nested": "nested", "complex32": "complex32"}
    causes |= {"nibbles": "QUInt4x2", "wrapper": "subclass"}
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[name] for name, cause in causes.items())
    assert names(path) == ["dense", "wrapper.a", "wrapper.b"]
    assert run("cat", path, "tensors/wrapper.a").returncode == 0
    assert run("cat", path, "f32/wrapper.a").returncode == 2


def test_nothing_is_executed(tmp_path):
    witness = tmp_path / "witness"
    calls = [Call("os.system", f"touch {witness}"), Call("builtins.open", str(witness), "w")]
    path = save_zip(tmp_path / "model", {"calls": calls, "inside": Call("builtins.print", tensor(1))})
    assert floats(path, "inside.0") == [1]
    assert metadata(path)["calls"][0] == f"touch {witness}"
    assert not witness.exists()


def test_shared_containers_get_every_name_and_cycles_none(tmp_path):
    shared = {"w": tensor(1)}
    root = {"a": shared, "b": [shared, shared], "epoch": 1}
    shared["root"] = root
    path = save_zip(tmp_path / "model", root)
    assert names(path) == ["a.w", "b.0.w", "b.1.w"]
    assert metadata(path)["a"] == {"root": "<cycle>"}


def test_names_that_clash_lose_no_tensor(tmp_path):
    twice = tensor(4)
    root = {"a.b": tensor(1), "a": {"b": tensor(2)}, "c": Call("x.Y", twice, state={"0": twice})}
    path = save_zip(tmp_path / "model", root)
    assert {name: floats(path, name) for name in names(path)} == {"a.b": [1], "a.b~2": [2], "c.0": [4]}


def test_a_key_that_is_an_object_gives_way_to_its_index(tmp_path):
    path = save_zip(tmp_path / "model", {"a": 0, tensor(1): tensor(2), ("x" * 300,): tensor(3)})
    assert names(path) == ["1", "2"]


def test_an_enum_key_is_named_by_what_the_pickle_has_of_it(tmp_path):
    keys = [
        Call("a.Level", 20),
        Call("a.Mode", "fast"),
        Call("__builtin__.getattr", Global("a.Mode"), "SLOW"),
    ]
    assert names(save_zip(tmp_path / "model", {key: tensor(1) for key in keys})) == ["20", "fast", "SLOW"]


def test_a_key_that_stands_for_a_number_or_text_is_named_by_it(tmp_path):
    keys = [
        np.int64(10),
        np.int8(-3),
        np.uint64(2**64 - 1),
        np.float32(0.5),
        np.True_,
        np.str_("a.weight" * 20),
    ]
    keys += [np.str_("caf\u00e9 \u732b \U0001f408"), pathlib.PurePosixPath("/a/b")]
    expected = {str(key): i for i, key in enumerate([*keys, "bytes", (4, "x")])}
    numbers = {key: i for i, key in enumerate([*keys, b"bytes", (np.int32(4), np.str_("x"))])}
    path = save_zip(tmp_path / "model", {key: tensor(i) for key, i in numbers.items()} | {"numbers": numbers})
    assert names(path) == list(expected)
    assert metadata(path) == {"numbers": expected}


@pytest.mark.parametrize("order", "<>")
def test_numpy_strings_go_to_metadata(tmp_path, order):
    classes = np.array(["cat", "", "caf\u00e9 \u732b \U0001f408"], f"{order}U")
    classes = classes.astype(classes.dtype.newbyteorder(order))
    path = save_zip(tmp_path / "model", {"classes": classes, "best": classes[2], "w": tensor(1)})
    assert metadata(path) == {"classes": classes.tolist(), "best": classes.tolist()[2]}


def test_omegaconf_nodes_give_their_settings(tmp_path):
    def node(value, parent=None):
        kind = {dict: "dictconfig.DictConfig", list: "listconfig.ListConfig"}.get(
            type(value), "nodes.AnyNode"
        )
        made = Call(
            f"omegaconf.{kind}", state={"_metadata": Call("omegaconf.base.Metadata"), "_parent": parent}
        )
        if isinstance(value, dict):
            made.state["_content"] = {key: node(item, made) for key, item in value.items()}
        elif isinstance(value, list):
            made.state["_content"] = [node(item, made) for item in value]
        else:
            made.state["_val"] = value
        return made

    settings = {"model": {"layers": [1, 2], "none": None, "empty": {}}, "lr": 0.001}
    assert metadata(save_zip(tmp_path / "model", {"cfg": node(settings), "w": tensor(1)})) == {
        "cfg": settings
    }


@pytest.mark.parametrize("bulk", ["doubling", "text", "deep"])
def test_metadata_past_its_limit_costs_nothing_else(tmp_path, bulk):
    value = ["x" * 100000] * 100000 if bulk == "text" else [1]
    for _ in range({"doubling": 60, "text": 0, "deep": 100}[bulk]):
        value = [value, value] if bulk == "doubling" else [value]
    path = save_zip(tmp_path / "model", {"bulk": value, "w": tensor(1), "epoch": 3})
    text = output("cat", path, "metadata.json")
    assert names(path) == ["w"] and json.loads(text)["epoch"] == 3
    assert LEFT_OUT.encode() in text and len(text) < 40 << 20


def test_the_spellings_of_old_versions(tmp_path):
    part = Storage(np.arange(9, dtype="f4"), view=("view", 2, 5))
    data = Call("torch._utils._rebuild_tensor", part, 1, (2,), (2,))
    pairs = [["a", data], ["b", Call("torch.nn.parameter.Parameter", state=(data, None, None, True, False))]]
    path = save_legacy(tmp_path / "model", Call("collections.OrderedDict", pairs))
    assert floats(path, "a") == floats(path, "b") == [3, 5]


@pytest.mark.parametrize(
    ("body", "value"),
    [
        (b"I8589934592\n", 2**33),
        (b"U\x02hi", "hi"),
        (b"K\x012\x86(K\x021N0", [1, 1]),
        (b"(ca\nB\nK\x05o", 5),
        (b"ca\nB\n)}U\x01kK\x01s\x92", {"k": 1}),
        (b"ca\nB\n)\x81K\x01aK\x02a", [1, 2]),
        (b"\x82\x01", ""),
    ],
)
def test_rare_opcodes(tmp_path, body, value):
    path = save_records(tmp_path / "model", {"data.pkl": b"\x80\x02}U\x01v" + body + b"s."})
    assert metadata(path) == {"v": value}


def test_classes_as_dill_spells_them(tmp_path):
    transient = Call("builtins.set", ["cache"])
    transient.callable = Call("dill._dill._load_type", "set")
    state = {"_parameters": {}, "_buffers": {"mean": tensor(1), "cache": tensor(2)}, "_modules": {}}
    module = Call("a.Net", state=state | {"_non_persistent_buffers_set": transient})
    assert names(save_zip(tmp_path / "model", module)) == ["mean"]


def test_nesting_as_deep_as_the_limit(tmp_path):
    data, storages = pickled(tensor(1))
    records = {"data.pkl": data[:-1] + b"\x85" * 999 + b".", "data/0": storages["0"].tobytes()}
    with mounted(save_records(tmp_path / "model", records)) as mount:
        assert [entry["name"] for entry in mount.index()["tensors"]] == [".".join("0" * 999)]


def test_a_million_tensors_are_within_the_limits(tmp_path):
    """Each has the opcodes that torch gives it. The list of keys shows that the last was read."""
    constants = (
        b"ctorch._utils\n_rebuild_tensor_v2\n\x94U\x07storage\x94ctorch\nFloatStorage\n\x94U\x03cpu\x94"
    )
    head = b"\x80\x04" + constants + b"ccollections\nOrderedDict\n\x94)R("
    storage = b"(h\x01h\x02U\x06000000\x94h\x03K\x04t\x94Q"
    call = b"h\x00(" + storage + b"K\x00K\x02K\x02\x86\x94K\x02K\x01\x86\x94\x89h\x04)R\x94t\x94R\x94"
    name = b"U\x40language_model.model.layers.%06d.mlp.experts.0.up_proj.weights\x94"
    data = b"".join([head, *(name % i + call for i in range(10**6)), b"u."])
    path = save_records(tmp_path / "model", {"data.pkl": data, "data/000000": bytes(16)})
    last = "language_model.model.layers.999999"
    assert f"the keys are: {last}.mlp" in capped_refusal("ls", path, "-o", f"key={last}.absent")
    path.unlink()


def test_a_zip_of_other_things_in_a_folder_is_passed_over(tmp_path):
    shutil.copy(FOLDER / "bare.pt", tmp_path)
    save_records(tmp_path / "code.zip", {"train.py": "pass"})
    (tmp_path / "history.pkl").write_bytes(pickle.dumps([1.0]))
    assert names(tmp_path) == ["bare"]


def test_a_pickle_that_is_mostly_an_array_is_read_in_place(tmp_path):
    data, storages = pickled({"w": tensor(1)})
    size = 257 << 20
    data = data[:-1] + b"U\x01bB" + size.to_bytes(4, "little") + bytes(size) + b"s."
    path = save_records(tmp_path / "model", {"data.pkl": data, "data/0": storages["0"].tobytes()})
    assert floats(path, "w") == [1]
    path.unlink()
