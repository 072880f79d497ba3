"""64 readers at once with every byte checked, for $CKPTFS_LOAD_SECONDS."""

import mmap
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checkpoints import normal, save_shards, save_sparse
from support.program import mounted, output, wait_until

READERS = 64
SECONDS = float(os.environ.get("CKPTFS_LOAD_SECONDS", "3"))
SIZES = [1, 61, 4096, 8193, 1 << 17, 1 << 20, 3 << 20]


@pytest.fixture(scope="module")
def model_and_files(tmp_path_factory):
    """Larger than the daemon's cache, so that tiles are evicted under their readers."""
    tensors = {
        f"{name}_proj.weight": normal(1536, 2048, seed=seed, dtype=np.float16)
        for seed, name in enumerate("qkv")
    }
    model = save_shards(tmp_path_factory.mktemp("load"), [{name: tensor} for name, tensor in tensors.items()])
    files = {}
    for name, tensor in tensors.items():
        files[f"tensors/{name}"] = tensor.tobytes()
        files[f"f32/{name}"] = tensor.astype(np.float32).tobytes()
        files[f"transposed/tensors/{name}"] = tensor.T.tobytes()
        files[f"transposed/f64/{name}"] = tensor.T.astype(np.float64).tobytes()
    # Other tests hold these to the real tools; here they must equal what one thread reads alone.
    for path in [
        "packed/q8_0/q_proj.weight",
        "packed/q4_k/k_proj.weight",
        "transposed/packed/q4_0/v_proj.weight",
        "index.json",
    ]:
        files[path] = output("cat", model, path, "-o", "threads=1")
    return model, files


def read_at_random(root, files, seed, deadline):
    rng, checked = random.Random(seed), 0
    while not checked or time.monotonic() < deadline:
        path = rng.choice(list(files))
        expected, size, mapped = files[path], rng.choice(SIZES), rng.random() < 0.2
        with open(root / path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            start = rng.choice([0, rng.randrange(len(expected))])
            for offset in range(start, len(expected), size)[: rng.choice([1, 8])]:
                if mapped:
                    with mmap.mmap(
                        file.fileno(), 0, rng.choice([mmap.MAP_SHARED, mmap.MAP_PRIVATE]), mmap.PROT_READ
                    ) as view:
                        got = view[offset : offset + size]
                else:
                    got = os.pread(file.fileno(), size, offset)
                assert got == expected[offset : offset + size], f"{path}: {size} bytes at {offset}"
                checked += len(got)
    return checked


@pytest.mark.parametrize("options", ["cache=auto", "cache=never,threads=4"])
def test_many_readers_get_the_right_bytes(model_and_files, options):
    model, files = model_and_files
    with mounted(model, options) as mount, ThreadPoolExecutor(READERS) as pool:
        deadline = time.monotonic() + SECONDS / 2
        checked = sum(
            pool.map(lambda seed: read_at_random(mount.root, files, seed, deadline), range(READERS))
        )
        assert mount.log() == ""
    print(f"{checked / 1e9:.1f} GB checked")


def test_listings_answer_while_every_worker_encodes(tmp_path):
    """The readers have minutes of work, so a listing that waited for them would end after they do."""
    model = save_sparse(tmp_path / "huge", {f"w{i}": (1 << 20, 4096) for i in range(32)})
    with mounted(model) as mount:
        readers = [
            subprocess.Popen(["cat", path], stdout=subprocess.DEVNULL)
            for path in (mount / "packed/q2_k").iterdir()
        ]
        try:
            wait_until(
                lambda: all(len(os.listdir(f"/proc/{reader.pid}/fd")) > 3 for reader in readers),
                "the readers",
            )
            listing = subprocess.check_output(["ls", "-lR", mount.root], timeout=120)
            assert listing.count(b" w31\n") > 30 and all(reader.poll() is None for reader in readers)
        finally:
            for reader in readers:
                reader.kill()
            for reader in readers:
                reader.wait()
