"""Runs the groups of the benchmark and prints a Markdown table for each. Start it with scripts/bench."""

import argparse
import importlib
import tempfile
from pathlib import Path

import torch
from harness import THREADS, Bench

COLUMNS = ["Work", "ckptfs", "Peer", "Its result", "Ratio", "Target"]


def main() -> None:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(known))
    parser.add_argument(
        "--quick", action="store_true", help="small inputs, one round: only checks that it runs"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose work has this text")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    for group in arguments.groups or known:
        module = importlib.import_module(f"bench_{group}")
        print(f"\n### {str(module.__doc__).splitlines()[0].rstrip('.')}\n")
        columns = getattr(module, "COLUMNS", COLUMNS)
        print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
        with tempfile.TemporaryDirectory(prefix="ckptfs-bench-") as scratch:
            module.run(Bench(Path(scratch), arguments.quick, arguments.only))


if __name__ == "__main__":
    main()
