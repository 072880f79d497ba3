"""What every group of the benchmark shares: timing two sides fairly, and reading files."""

import os
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from support.program import BINARY, mounted, serving

KIB, MIB = 1 << 10, 1 << 20
THREADS = len(os.sched_getaffinity(0))

# Does the work once and returns the seconds that count, so that it can leave its own set-up out.
Side = Callable[[], float]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeated(call: Callable[[], object], calls: int) -> Side:
    return lambda: timed(lambda: [call() for _ in range(calls)]) / calls


def read_files(paths: Iterable[Path], size: int = MIB) -> None:
    buffer = memoryview(bytearray(size))
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def through_mount(checkpoint: Path, work: Callable[[Path], object], *options: str) -> Side:
    """`work` gets the root of a fresh mount each time, so no view is cached."""

    def side() -> float:
        with mounted(checkpoint, *options) as mount:
            return timed(lambda: work(mount.root))

    return side


def idle_daemon(file_bytes: int, mode: str, work: Callable[[Path], object]) -> Side:
    """`work` gets the root of a FUSE daemon that does no work, in which every number names a file."""

    def side() -> float:
        with serving(
            [Path(BINARY).parent / "scripts/benchmarks/idle_daemon", str(file_bytes), mode]
        ) as mount:
            return timed(lambda: work(mount.root))

    return side


def evict(path: Path) -> None:
    """Makes a source cold."""
    with path.open("rb") as file:
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def reading(checkpoint: Path, folder: str, size: int = MIB, *options: str) -> Side:
    """Reads every file of one folder of the tree."""
    return through_mount(
        checkpoint, lambda root: read_files(sorted((root / folder).iterdir()), size), *options
    )


@dataclass
class Bench:
    scratch: Path  # an empty folder, for this group alone
    quick: bool  # small inputs and one round: checks that the benchmark runs, and measures nothing
    only: str

    def scaled(self, count: int, smallest: int = 1) -> int:
        return max(count // 16, smallest) if self.quick else count

    def wants(self, work: str) -> bool:
        return self.only in work

    def medians(self, sides: list[Side], rounds: int = 5) -> list[float]:
        """The sides take turns, after a round that warms the sources and the memory."""
        os.sync()
        times = [[side() for side in sides] for _ in range(1 if self.quick else 1 + rounds)]
        return [statistics.median(column) for column in zip(*times[-rounds:], strict=True)]

    def report(
        self, work: str, ours: str, peer_name: str, peer: str, ratio: float, target: float | None
    ) -> None:
        verdict = "" if target is None else f"{target:g}x" + ("" if ratio >= target else " **missed**")
        print(f"| {work} | {ours} | {peer_name} | {peer} | {ratio:.2f}x | {verdict} |", flush=True)

    def compare(
        self,
        work: str,
        ours: Side,
        peers: dict[str, tuple[Side, float | None]],
        amount: float = 0,
        unit: str = "GB/s",
        rounds: int = 5,
    ) -> None:
        """One row for each peer, which has a side and the ratio that ckptfs should reach.

        `amount` over the seconds is shown in `unit`; without an amount, the seconds are.
        """

        def shown(seconds: float) -> str:
            return f"{float(f'{amount / seconds:.3g}'):g} {unit}" if amount else f"{seconds:.3g} s"

        if self.wants(work):
            own, *others = self.medians([ours, *(side for side, _ in peers.values())], rounds)
            for (name, (_, target)), seconds in zip(peers.items(), others, strict=True):
                self.report(work, shown(own), name, shown(seconds), seconds / own, target)
