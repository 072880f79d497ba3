"""What meson installs: the man page and the completions must keep up with --help."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from support.program import BINARY, FIXTURES, TIMEOUT_S, mounted, output
from support.sandbox import sh

# Tab completes. The shell then prints its line between marks, and starts a new one.
SHELLS = {
    "bash": (
        ["bash", "--noprofile", "--norc"],
        r"""XDG_DATA_DIRS=$PREFIX/share; . /usr/share/bash-completion/bash_completion
        show() { printf '\n<%s:%s>\n' line "$READLINE_LINE"; READLINE_LINE=; }; bind -x '"\C-t": show'""",
    ),
    "zsh": (
        ["zsh", "-f"],
        r"""fpath=($PREFIX/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D
        unsetopt autolist
        show() { printf '\n<%s:%s>\n' line "$BUFFER"; BUFFER=; }; zle -N show; bindkey -e '^T' show""",
    ),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    staging = tmp_path_factory.mktemp("staging")
    sh("meson", "install", "-C", Path(BINARY).parent, "--no-rebuild", "--destdir", staging)
    return next(staging.glob("**/bin/ckptfs")).parents[1]


@pytest.fixture(scope="module")
def commands():
    """The flags of each command in --help. Mounting has no name."""
    usages = re.findall(r"^  ckptfs ([a-z]*)(.*)", output("--help").decode(), re.MULTILINE)
    found = {name: re.findall(r"\[(-[-a-z]+)", rest) for name, rest in usages}
    assert found[""] == ["-f"] and "--key-a" in found["diff"]
    return found


@pytest.fixture(scope="module")
def options():
    """The words that each -o option of --help takes as values. An option with a value ends in =."""
    table = output("--help").decode().split("-o OPTION,...:\n")[1].split("  and libfuse")[0]
    found = {
        name: re.findall(r"\b[a-z]\w+", values)
        for line in table.splitlines()
        for name, values in re.findall(r"([a-z_]+=?)([\w|]*)", line[:27])
    }
    found["simd="] = re.search(r"at most (.*)", table)[1].replace(" or ", ", ").split(", ")
    assert {"key=", "allow_other", "umask="} < set(found) and "never" in found["cache="]
    return found


@pytest.fixture(scope="module")
def top_of_tree():
    with mounted(FIXTURES / "safetensors/llama", f"recipe={FIXTURES}/recipes/llama.json") as mount:
        return [path.name + "/" * path.is_dir() for path in mount.root.iterdir()]


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, prefix, tmp_path_factory):
    """What a line becomes when Tab is pressed after it, in a real shell on a terminal."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "weights dir").mkdir()
    for name in ("weights.gguf", "zoo.json", "epoch=3-step=9.ckpt"):
        (folder / name).touch()
    command, setup = SHELLS[request.param]
    terminal, shells_end = pty.openpty()
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": folder, "PREFIX": prefix, "TERM": "vt100"}

    def answer(keys, pattern):
        os.write(terminal, keys.encode())
        printed = b""
        while not (match := re.search(pattern, printed)):
            assert select.select([terminal], [], [], TIMEOUT_S)[0], printed
            printed += os.read(terminal, 4096)
        return match[1].decode()

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), shells_end)
    with subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=environment, **streams) as shell:
        try:
            answer(f"{setup}; PS1=ready$((1 + 1))\n", rb"(ready2)")
            yield lambda line: answer(f"{line}\t\x14", rb"<line:(.*)>\r*\n")
        finally:
            shell.kill()
    os.close(terminal)
    os.close(shells_end)


def test_the_installed_files(prefix):
    assert sorted(str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()) == [
        "bin/ckptfs",
        "lib/systemd/system/ckptfs@.service",
        "sbin/mount.fuse.ckptfs",
        "share/bash-completion/completions/ckptfs",
        "share/ckptfs/ckptfs.exports",
        "share/ckptfs/ganesha.conf",
        "share/ckptfs/model.conf",
        "share/ckptfs/smb.conf",
        "share/man/man1/ckptfs.1",
        "share/zsh/site-functions/_ckptfs",
    ]
    assert os.access(prefix / "sbin/mount.fuse.ckptfs", os.X_OK)


def test_the_man_page_has_an_entry_for_everything(prefix, commands, options, top_of_tree):
    page = prefix / "share/man/man1/ckptfs.1"
    sh("mandoc", "-T", "lint", "-W", "warning", page)
    html = sh("mandoc", "-T", "html", page)
    headings = re.sub(r"<.*?>", "", " ".join(re.findall(r"<dt.*?</dt>", html, re.DOTALL)), flags=re.DOTALL)
    entries = set(re.findall(r"[-\w.]+[=/]?", headings))
    wanted = {*commands, *options, *top_of_tree}.union(*commands.values(), *options.values()) - {""}
    assert wanted - entries == set()


def assert_completes(complete, line):
    """A shell ends a word that it knows: with a space, or with what must follow."""
    if line[-1] in "=/":
        assert complete(line[:-1]) == line
    else:
        assert complete(line) in {line + end for end in " ,="}


def test_every_command_and_flag_completes(complete, commands):
    for command, flags in commands.items():
        if command:
            assert_completes(complete, f"ckptfs {command}")
        for flag in flags:
            assert_completes(complete, f"ckptfs {command or 'weights.gguf'} {flag}")


def test_every_option_and_value_completes(complete, options):
    for option, values in options.items():
        assert_completes(complete, f"ckptfs ls -o {option}")
        for value in values:
            assert_completes(complete, f"ckptfs -o threads=2,{option}{value}")


def test_the_top_of_the_tree_completes(complete, top_of_tree):
    for name in top_of_tree:
        assert_completes(complete, f"ckptfs cat weights.gguf {name}")


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("weights.g", "guf"),
        ("ls epoch=3-step=9", ".ckpt"),
        ("-o cache=n", "ever"),
        ("weights.gguf wei", "ghts\\ dir/"),
        ("weights.gguf --foreg", "round"),
        ("-o key=a,allow_other,cac", "he="),
        ("-o key=a ls weights.g", "guf"),
        ("-o recipe=zo", "o.json"),
        ("-o key=zo", ""),
        ("ls --forc", ""),
        ("ls weights.gguf zo", ""),
        ("diff --atol 1 weights.gguf zo", "o.json"),
        ("diff --atol zo", ""),
        ("export --force weights.gguf mod", "els/"),
        ("export weights.gguf f32 zo", "o.json"),
    ],
)
def test_a_word_completes_as_its_place_demands(complete, typed, added):
    assert complete(f"ckptfs {typed}").rstrip(" ,") == f"ckptfs {typed}{added}"
