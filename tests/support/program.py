"""Runs the ckptfs under test: $CKPTFS, or build/ckptfs."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BINARY = str(Path(os.environ.get("CKPTFS", ROOT / "build" / "ckptfs")).resolve())
TIMEOUT_S = 300


def run(*args, **options):
    return subprocess.run([BINARY, *map(str, args)], capture_output=True, timeout=TIMEOUT_S, **options)


def output(*args, **options):
    """Standard output of a command that must succeed."""
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def index_of(checkpoint, *args):
    return json.loads(output("ls", checkpoint, "--json", *args))


def refusal(*args, **options):
    """The one line of a command that must fail."""
    result = run(*args, **options)
    # A coverage build complains where a test's user or limit keeps it from saving its counts.
    message = re.sub(r"(?m)^(libgcov )?profiling.*\.gcda:.*\n", "", result.stderr.decode())
    assert result.returncode == 2, (result.returncode, message)
    assert message.startswith("ckptfs: ") and message.count("\n") == 1, message
    return message


def refusals_when_cut(data, path):
    """The one line for each length that `data` can be cut to, from none at all."""
    messages = []
    for length in range(len(data)):
        path.write_bytes(data[:length])
        messages.append(refusal("ls", path))
    return messages


def simd_levels():
    """The levels that this CPU runs."""
    levels = ("portable", "neon", "avx2", "avx512")
    return [level for level in levels if f": {level})".encode() in output("--version", "-o", f"simd={level}")]


def is_mounted(point):
    """Unlike os.path.ismount, this also sees a mount whose daemon has died."""
    return f" {point} " in Path("/proc/self/mountinfo").read_text()


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.0002)


class Mount:
    """A foreground daemon. `mount / "f32/x"` is a path in it."""

    def __init__(self, root, process, log_file):
        self.root, self.process, self._log_file = root, process, log_file

    def __truediv__(self, path):
        return self.root / path

    def log(self):
        return Path(self._log_file).read_text()

    def index(self, folder="."):
        return json.loads((self.root / folder / "index.json").read_text())


def mounted(checkpoint, *options, **how):
    return serving([BINARY, "-f", "-o", ",".join(options), str(checkpoint)], **how)


@contextlib.contextmanager
def serving(command, at=None, **popen_options):
    """Fails if the daemon does not end cleanly at the unmount, which is how a sanitizer's report shows."""
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as log:
        point = Path(at or folder)
        process = subprocess.Popen([*command, str(point)], stderr=log, **popen_options)
        mount = Mount(point, process, log.name)
        try:
            wait_until(lambda: process.poll() is not None or is_mounted(point), "the mount")
            assert process.poll() is None, mount.log()
            point.stat()
            yield mount
        finally:
            process.terminate()
            status = process.wait(TIMEOUT_S)
            if is_mounted(point):
                subprocess.run(["fusermount3", "-uz", point], check=True)
        assert status == 0, f"the daemon ended with {status}: {mount.log()}"
