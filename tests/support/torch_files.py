"""Writes files as torch.save() does without torch, for tests that need a particular shape or fault."""

import io
import pickle
import struct
import tarfile
import zipfile
from dataclasses import dataclass

import numpy as np

STORAGE_CLASSES = {"f8": "Double", "f4": "Float", "f2": "Half", "i8": "Long", "i2": "Short", "u1": "Byte"}
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


@dataclass
class Global:
    name: str


class Call:
    def __init__(self, name, *arguments, state=None):
        self.callable, self.arguments, self.state = Global(name), arguments, state


@dataclass
class Storage:
    array: np.ndarray
    view: tuple | None = None  # (key, first, count), before torch 0.4


def storage_class(array):
    return Global(f"torch.{STORAGE_CLASSES[array.dtype.str[1:]]}Storage")


def strided(array, offset, shape, strides, *more, function="_rebuild_tensor_v2"):
    storage = array if isinstance(array, Storage) else Storage(array)
    return Call(f"torch._utils.{function}", storage, offset, shape, strides, *(more or (False, {})))


def tensor(*values):
    return strided(np.array(values, np.float32), 0, (len(values),), (1,))


class Pickler(pickle._Pickler):
    def __init__(self, file):
        super().__init__(file, 2)
        self.storages = {}

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        key, array = self.storages.setdefault(id(value.array), (str(len(self.storages)), value.array))
        return "storage", storage_class(array), key, "cpu", array.size, value.view

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Global):
            self.write(pickle.GLOBAL + "\n".join(value.name.rsplit(".", 1)).encode() + b"\n")
        elif isinstance(value, Call) and id(value) not in self.memo:
            self.save(value.callable)
            self.save(value.arguments)
            self.write(pickle.REDUCE)
            self.memoize(value)
            if value.state is not None:
                self.save(value.state)
                self.write(pickle.BUILD)
        else:
            super().save(value, save_persistent_id)


def pickled(value):
    """The pickle, and the bytes of each storage by its key."""
    file = io.BytesIO()
    pickler = Pickler(file)
    pickler.dump(value)
    return file.getvalue(), dict(pickler.storages.values())


def save_records(path, records, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, data in records.items():
            archive.writestr(f"archive/{name}", data)
    return path


def save_zip(path, value, **records):
    data, storages = pickled(value)
    return save_records(
        path, {"data.pkl": data} | {f"data/{k}": a.tobytes() for k, a in storages.items()} | records
    )


def save_legacy(path, value, version=1001, keys=None):
    data, storages = pickled(value)
    head = b"".join(pickle.dumps(part, 2) for part in (LEGACY_MAGIC, version, {}))
    tail = b"".join(struct.pack("<Q", array.size) + array.tobytes() for array in storages.values())
    path.write_bytes(head + data + pickle.dumps(list(storages) if keys is None else keys, 2) + tail)
    return path


def tar_files(value, storages, parts, tensors):
    """The files of torch's first format. Bytes in `value` are references: the number of a tensor in decimal.

    `storages` maps numbers to arrays, `parts` lists (number, storage, first, count), and `tensors` maps
    numbers to (storage, shape, strides, offset).
    """

    def dumps(item):
        pickler = Pickler(file := io.BytesIO())
        pickler.persistent_id = lambda member: member.decode() if isinstance(member, bytes) else None
        pickler.dump(item)
        return file.getvalue()

    stored, described = dumps(len(storages)), dumps(len(tensors))
    for number, array in storages.items():
        stored += (
            dumps((number, "cpu", storage_class(array))) + struct.pack("<Q", array.size) + array.tobytes()
        )
    for number, (storage, shape, strides, offset) in tensors.items():
        counts = np.array([len(shape) | 0x5A5A << 32, *shape, *strides, offset], "<i8")
        described += dumps((number, storage, Global("torch.FloatTensor"))) + counts.tobytes()
    system = dumps({"protocol_version": 1000, "little_endian": True})
    return {
        "sys_info": system,
        "pickle": dumps(value),
        "tensors": described,
        "storages": stored + dumps(parts),
    }


def save_tar(path, files):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), 0.5
            archive.addfile(entry, io.BytesIO(data))
    return path
