import functools
import re
import resource
from pathlib import Path

from support.program import BINARY, refusal


@functools.cache
def instrumented():
    """The memory and time that a sanitizer or coverage takes make caps on the product meaningless."""
    return re.search(rb"__([at]san|gcov)_init", Path(BINARY).read_bytes()) is not None


def capped_refusal(*args):
    """The one line of a command that must fail for its own reason within 1 GiB of memory and 10 s of CPU."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    message = refusal(*args, preexec_fn=None if instrumented() else cap)
    assert "out of memory" not in message
    return message


def usual_open_files():
    """For preexec_fn."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def own_memory(pid, *fields):
    """Bytes of a process's anonymous memory and page tables, or of the given fields of its status."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(status[field].split()[0]) << 10 for field in fields or ("RssAnon", "VmPTE"))
