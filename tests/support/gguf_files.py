"""Writes GGUF files with NumPy alone, for tests that need a particular key, shape or fault."""

import json
import struct
from dataclasses import dataclass

U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64 = range(13)
SCALARS = dict(zip((U8, I8, U16, I16, U32, I32, F32, BOOL, U64, I64, F64), "BbHhIif?Qqd", strict=True))
GGML_TYPES = {"float32": 0, "float16": 1, "int32": 26}


@dataclass
class Tensor:
    name: str
    shape: tuple
    ggml_type: int
    data: bytes
    offset: int | None = None  # in place of the right one


def tensor(name, array):
    return Tensor(name, array.shape, GGML_TYPES[array.dtype.name], array.tobytes())


def value_bytes(kind, value):
    """An array's value is (kind, items). Bytes of any kind but a string are written as they are."""
    if kind == STRING:
        text = value.encode() if isinstance(value, str) else value
        return struct.pack("<Q", len(text)) + text
    if isinstance(value, bytes):
        return value
    if kind == ARRAY:
        item_kind, items = value
        return struct.pack("<IQ", item_kind, len(items)) + b"".join(value_bytes(item_kind, i) for i in items)
    return struct.pack("<" + SCALARS[kind], value)


def gguf_bytes(keys=(), tensors=(), alignment=32, version=3):
    """A key is (name, kind, value)."""
    keys = [*keys, *([("general.alignment", U32, alignment)] if alignment != 32 else [])]
    head = bytearray(b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys)))
    for name, kind, value in keys:
        head += value_bytes(STRING, name) + struct.pack("<I", kind) + value_bytes(kind, value)
    data = bytearray()
    for each in tensors:
        rank, offset = len(each.shape), len(data) if each.offset is None else each.offset
        head += value_bytes(STRING, each.name)
        head += struct.pack(f"<I{rank}QIQ", rank, *reversed(each.shape), each.ggml_type, offset)
        data += each.data + bytes(-len(each.data) % alignment)
    return bytes(head + bytes(-len(head) % alignment) + data)


def save_gguf(path, *args, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gguf_bytes(*args, **options))
    return path


def save_ollama(models, layers, blobs):
    """Returns the manifest. A layer is (kind, digest), and `blobs` maps a digest's digits to bytes."""
    manifest = models / "manifests" / "host" / "library" / "tiny" / "latest"
    manifest.parent.mkdir(parents=True)
    listed = [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": text} for kind, text in layers]
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": listed}))
    (models / "blobs").mkdir()
    for digits, data in blobs.items():
        (models / "blobs" / f"sha256-{digits}").write_bytes(data)
    return manifest
