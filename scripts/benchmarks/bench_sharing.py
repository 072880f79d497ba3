"""Views through NFS-Ganesha and Samba on loopback: 24 bf16 tensors of 2048 x 2816, first read.

The clients divide the tensors among them, so none gains from another's reads. The peer's files are in the
page cache.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import torch
from harness import Bench, timed
from safetensors.torch import save_file
from support.program import mounted, output
from support.sandbox import OWNER, private_namespaces
from support.servers import PROTOCOLS, SHARED, shipped

TENSORS = 24
TITLES = {"nfs3": "Ganesha, NFSv3", "nfs4": "Ganesha, NFSv4", "smb": "Samba"}
VIEWS = {"f32": ("nfs3", "nfs4", "smb"), "packed/q8_0": ("nfs4", "smb"), "packed/q4_k": ("nfs4", "smb")}


def read_through(protocol: str, folder: Path, view: str, clients: int) -> float:
    server, config, connect = PROTOCOLS[protocol]
    paths = [f"{view}/{number}" for number in range(TENSORS)]
    with ExitStack() as stack, ThreadPoolExecutor(clients) as pool:
        stack.enter_context(server(shipped(config).replace(str(SHARED), str(folder))))
        connected = [stack.enter_context(connect(OWNER, export=folder)) for _ in range(clients)]
        return timed(lambda: list(pool.map(lambda i: connected[i].drain(paths[i::clients]), range(clients))))


def compare(bench: Bench, model: Path, exported: Path, view: str, protocol: str, clients: int) -> None:
    def ours() -> float:
        with mounted(model, "allow_other", at=SHARED):
            return read_through(protocol, SHARED, view, clients)

    def peer() -> float:
        return read_through(protocol, exported, view, clients)

    bench.compare(
        f"{view}, {TITLES[protocol]}, {clients} client{'s' * (clients > 1)}",
        ours,
        {"exported files, same server": (peer, 0.8 if view == "f32" else None)},
        sum(path.stat().st_size for path in (exported / view).iterdir()) / 1e9,
        rounds=3 if view == "f32" else 1,
    )


def run(bench: Bench) -> None:
    if os.geteuid() != 0:
        print("| NOT RUN: the servers need root | | | | | |")
        return
    model, exported = bench.scratch / "weights", bench.scratch / SHARED.name
    weight = torch.randn(bench.scaled(2048), 2816)
    save_file({str(i): (weight * (i + 1)).bfloat16() for i in range(TENSORS)}, model)
    bench.scratch.chmod(0o755)
    model.chmod(0o644)
    with private_namespaces():
        SHARED.mkdir(parents=True)
        for view, protocols in VIEWS.items():
            (exported / view).parent.mkdir(parents=True, exist_ok=True)
            output("export", model, view, exported / view)
            for protocol in protocols:
                for clients in (1, 8):
                    compare(bench, model, exported, view, protocol, clients)
