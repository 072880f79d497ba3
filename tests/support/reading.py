import mmap
import os
import random


def read_every_way(path):
    """The file's bytes, once scattered reads, a whole read, mmap and stat agree on them."""
    size = path.stat().st_size
    rng = random.Random(size)
    ranges = [(rng.randrange(size + 2), rng.choice((1, 3, 37, 4099, 300001))) for _ in range(8)]
    with path.open("rb", buffering=0) as file:
        pieces = [os.pread(file.fileno(), length, offset) for offset, length in ranges]
        data = file.read()
        assert len(data) == size
        assert pieces == [data[offset : offset + length] for offset, length in ranges], path
        for sharing in (mmap.MAP_SHARED, mmap.MAP_PRIVATE) if size else ():
            with mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ) as mapped:
                assert mapped[:] == data, path
    return data
