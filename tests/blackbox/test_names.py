"""The rule that turns a tensor's name into a path, and names as plain text everywhere else."""

import os
import random
import re

import numpy as np
from support.checkpoints import save_safetensors
from support.program import index_of, mounted, output, refusal


def save_named(tmp_path, names):
    return save_safetensors(tmp_path / "m.safetensors", {name: np.int32([i]) for i, name in enumerate(names)})


def test_the_path_rule(tmp_path):
    paths = {
        "a/b": "a.b~0",
        "a.b": "a.b",
        " .x/ ": "x",
        "x.": "x~3",
        'q\\:*?"<>|\t\x7f\x85\0': "q" + "_" * 12,
        "..": "~5",
        "": "~6",
        "n" * 240: "n" * 240,
        "n" * 241: "n" * 238 + "~8",
        "\u5c64" * 81: "\u5c64" * 79 + "~9",
        "Case": "Case",
        "case": "case",
        "case/": "case~1~12",
        "case~12": "case~12",
    }
    with mounted(save_named(tmp_path, paths)) as mount:
        assert {tensor["name"]: tensor["path"] for tensor in mount.index()["tensors"]} == paths
        for place, (name, path) in enumerate(paths.items()):
            assert (mount / "tensors" / path).read_bytes() == np.int32(place).tobytes()
            assert os.getxattr(mount / "f32" / path, "user.ckptfs.name") == name.encode()


def test_random_clashing_names_each_get_their_own_file(tmp_path):
    rng = random.Random(1)
    names = list(dict.fromkeys("".join(rng.choices("a./ :~12", k=rng.randrange(5))) for _ in range(3000)))
    with mounted(save_named(tmp_path, names)) as mount:
        paths = [tensor["path"] for tensor in mount.index()["tensors"]]
        assert sorted(os.listdir(mount / "tensors")) == sorted(paths)
        for place, (name, path) in enumerate(zip(names, paths, strict=True)):
            assert re.fullmatch(r"[^. /:]([^/:]*[^. /:])?", path)
            assert path == name or not re.fullmatch(r"[^. /:]([^/:]*[^. /:])?", name)
            assert (mount / "tensors" / path).read_bytes() == np.int32(place).tobytes()


def test_escape_sequences_reach_the_terminal_as_text(tmp_path):
    name = "a\x1b[2J\x9b\u202e\nb c"
    model = save_named(tmp_path, [name + ".w"])
    shown = [output("ls", model), output("ls", model, "--json"), refusal("ls", model, "-o", "key=x").encode()]
    assert all(re.fullmatch(rb"[ -~\n]*", text) for text in shown)
    assert shown[0].splitlines()[1].split()[:4] == [
        rb"a\x1b[2J\xc2\x9b\xe2\x80\xae\x0ab\x20c.w",
        b"i32",
        b"[1]",
        b"4",
    ]
    assert index_of(model)["tensors"][0]["name"] == name + ".w"
