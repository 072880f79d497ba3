"""PyTorch files that are damaged or past a limit."""

import shutil
import zipfile

import numpy as np
import pytest
from support.limits import capped_refusal
from support.program import FIXTURES, index_of, refusal
from support.torch_files import (
    Call,
    Global,
    Storage,
    pickled,
    save_legacy,
    save_records,
    save_tar,
    save_zip,
    strided,
    tar_files,
    tensor,
)

FOLDER = FIXTURES / "pytorch"
FOUR = np.zeros(4, np.float32)


def refusal_of_pickle(tmp_path, data):
    return capped_refusal("ls", save_records(tmp_path / "model", {"data.pkl": data}, zipfile.ZIP_DEFLATED))


def quantized(array, *quantizer):
    return strided(array, 0, (4,), (1,), quantizer, False, {}, function="_rebuild_qtensor")


@pytest.mark.parametrize("file", ["bare.pt", "legacy-bare.pt"])
def test_truncations_are_named(tmp_path, file):
    data, path = (FOLDER / file).read_bytes(), tmp_path / "model"
    for length in range(1, len(data), 1 + len(data) // 250):
        path.write_bytes(data[:length])
        message = refusal("ls", path)
        assert "cut short" in message or length < len(b"PK\3\4"), length


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\x80\x06N.", "protocol 6"),
        (b"\xff.", "opcode 0xff"),
        (b"N", "cut short"),
        (b"\x8e" + b"\xff" * 8, "cut short"),
        (b".", "stack runs empty"),
        (b"N(\x85.", "stack runs empty"),
        (b"NR.", "stack runs empty"),
        (b"Nt.", "mark is missing"),
        (b"h\x05.", "object that it lacks"),
        (b"Nr\xff\xff\xff\x7f.", "memo index"),
        (b"NNa.", "do not suit"),
        (b"}(Nu.", "do not suit"),
        (b"NN\x93.", "no proper name"),
        (b"c" + b"x" * 5000, "does not end"),
        (b"N" + b"\x85" * 1001 + b".", "deeper than the limit of 1000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_pickles(tmp_path, body, cause):
    assert cause in refusal_of_pickle(tmp_path, body)


@pytest.mark.parametrize(
    ("unit", "count", "cause"),
    [
        (b"\x85", 5, "deeper than the limit"),
        (b"(", 120, "limit of 800 MiB"),
        (b"]", 60, "limit of 800 MiB"),
        (b"\x94", 120, "limit of 800 MiB"),
        (b"2Q", 30, "limit of 800 MiB"),
        (b"20", 110, "steps"),
        (b"N", 270, "limit"),
    ],
    ids=["nested", "marks", "lists", "memo", "references", "idle", "size"],
)
def test_millions_of_one_opcode(tmp_path, unit, count, cause):
    assert cause in refusal_of_pickle(tmp_path, b"\x80\x02N" + unit * (count * 10**6) + b".")


def test_the_limit_on_memory(tmp_path):
    pairs = b"NN\x86q\x000](" + b"h\x00" * 100 + b"e\x85q\x010"
    copies = b"ccollections\nOrderedDict\nq\x02" + b"h\x02h\x01R0" * 250000
    assert "limit of 800 MiB" in refusal_of_pickle(tmp_path, b"\x80\x02" + pairs + copies + b".")


def test_the_limit_on_steps(tmp_path):
    wide = (None,) * 100000
    path = save_zip(tmp_path / "model", [Call("a.B", state=wide) for _ in range(2100)])
    assert "steps" in capped_refusal("ls", path)


def test_the_limit_on_shared_names(tmp_path):
    value = tensor(1)
    for _ in range(60):
        value = [value, value]
    assert "shared references" in capped_refusal("ls", save_zip(tmp_path / "model", value))
    padded = {"padding": "x" * (2 << 20), "value": value}
    assert "more tensors than the limit" in capped_refusal("ls", save_zip(tmp_path / "model", padded))


@pytest.mark.parametrize("save", [save_zip, save_legacy])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (strided(FOUR, 1, (4,), (1,)), "reach past"),
        (strided(FOUR, 0, (3, 3), (2**62, 2**62)), "reach past"),
        (strided(FOUR, -1, (1,), (1,)), "offset or strides"),
        (strided(FOUR, 0, (2, 2), (1,)), "offset or strides"),
        (strided(FOUR, 0, (-1,), (1,)), "not counts"),
        (strided(FOUR, 0, (1,) * 65, (1,) * 65), "64"),
        (strided(FOUR, 0, (2**44,), (0,)), "limit"),
        (strided(Storage(FOUR, ("view", 3, 2)), 0, (1,), (1,)), "reference to a storage"),
        (Call("torch._utils._rebuild_tensor_v2"), "reference to a storage"),
        ({"x" * 5000: tensor(1)}, "longer than the limit"),
        (quantized(FOUR, Global("torch.per_tensor_affine"), 1.0, 0), "its storage is of f32"),
        (
            quantized(FOUR.astype("u1"), Global("torch.per_channel_affine"), tensor(1), tensor(1), 0),
            "do not fit",
        ),
        (quantized(FOUR.astype("u1"), Global("torch.other")), "quantization scheme"),
        (
            strided(
                FOUR,
                0,
                (4,),
                (1,),
                False,
                {},
                Global("torch.float8_e5m2"),
                {"neg": True},
                function="_rebuild_tensor_v3",
            ),
            "negated",
        ),
    ],
)
def test_damaged_tensors(tmp_path, save, value, cause):
    assert cause in capped_refusal("ls", save(tmp_path / "model", {"w": value}))


def test_damaged_archives(tmp_path):
    path, data = tmp_path / "model", pickled({"w": tensor(1, 2)})[0]
    assert "'w': its storage 'data/0' is missing" in refusal("ls", save_records(path, {"data.pkl": data}))
    assert "has 4 bytes" in refusal("ls", save_records(path, {"data.pkl": data, "data/0": bytes(4)}))
    assert "no data.pkl" in refusal("ls", save_records(path, {"data/0": bytes(4)}))
    assert "'middle'" in refusal("ls", save_zip(path, tensor(1), byteorder="middle"))
    assert "'torch.OtherStorage'" in refusal_of_pickle(tmp_path, data.replace(b"Float", b"Other"))
    path.write_bytes(save_zip(path, {"weight": tensor(1)}).read_bytes().replace(b"weight", b"height"))
    assert "CRC" in refusal("ls", path)


def test_a_plain_pickle_is_named(tmp_path):
    (tmp_path / "model").write_bytes(pickled({"weight": [1.0] * 9})[0])
    assert "plain pickle" in refusal("ls", tmp_path / "model")


def test_damaged_legacy_files(tmp_path):
    path = tmp_path / "model"
    assert "not 1001" in refusal("ls", save_legacy(path, tensor(1), version=1002))
    assert "is missing" in refusal("ls", save_legacy(path, tensor(1), keys=[]))
    assert "list of storages" in refusal("ls", save_legacy(path, tensor(1), keys=["0", "0"]))
    path.write_bytes(save_legacy(path, tensor(1)).read_bytes()[:-12] + bytes(12))
    assert "0 elements where the pickle says 1" in refusal("ls", path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"value": b"4"}, "'pickle' is damaged"),
        ({"parts": [(2, 9, 0, 1)]}, "'storages' is damaged"),
        ({"parts": [(2, 1, 3, 2)]}, "reach past"),
        ({"tensors": {3: (9, (4,), (1,), 0)}}, "'tensors' is damaged"),
        ({"tensors": {3: (1, (4,), (1,), 1)}}, "reach past"),
        ({"tensors": {3: (1, (2,), (-1,), 1)}}, "reach past"),
        ({"tensors": {3: (1, (1,) * 65, (1,) * 65, 0)}}, "64"),
    ],
)
def test_damaged_tar_records(tmp_path, change, cause):
    sound = {"value": b"3", "storages": {1: FOUR}, "parts": [], "tensors": {3: (1, (4,), (1,), 0)}}
    assert cause in refusal("ls", save_tar(tmp_path / "model", tar_files(**sound | change)))


def test_damaged_tar_archives(tmp_path):
    path, data = tmp_path / "model", (FOLDER / "tar.pth").read_bytes()
    assert "lacks its file 'storages'" in refusal("ls", save_tar(path, {"sys_info": b""}))
    for length in range(data.index(b"sys_info") + 512, len(data.rstrip(b"\0")), 97):
        path.write_bytes(data[:length])
        assert "cut short" in refusal("ls", path), length


@pytest.fixture
def distributed(tmp_path):
    return shutil.copytree(FOLDER / "distributed", tmp_path / "checkpoint")


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def test_a_rank_that_is_cut_or_missing(distributed):
    file = distributed / "__2_0.distcp"
    file.write_bytes(file.read_bytes()[:-1])
    message = refusal("ls", distributed)
    assert file.name in message and "cut short" in message
    file.unlink()
    assert file.name in refusal("ls", distributed)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"__1_0.distcp", b"../_0.distcp", "does not stay"),
        (b"state_dict_metadata", b"state_dict_metadatx", "list of items"),
        (b"storage_data", b"storage_datx", "table of files"),
        (b"fqn", b"fqx", "table of files"),
        (b"relative_path", b"relative_patx", "table of files"),
    ],
)
def test_damaged_distributed_metadata(distributed, old, new, cause):
    edit(distributed / ".metadata", old, new)
    assert cause in refusal("ls", distributed)


def test_chunks_that_leave_a_gap_are_skipped(distributed):
    edit(distributed / ".metadata", b"K\x05K\x07\x86", b"K\x06K\x07\x86")
    assert index_of(distributed)["skipped"] == [
        {"name": "grid", "reason": "its chunks cannot be joined into the whole tensor"}
    ]
