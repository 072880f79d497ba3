"""Writes ONNX's wire format with NumPy alone, for tests that need a particular layout or fault."""

import numpy as np
from support.numpy_arrays import random_array

# NumPy's type: TensorProto's data type, and the field that holds its values.
TYPED_FIELDS = {
    "f4": (1, 4),
    "u1": (2, 5),
    "i2": (5, 5),
    "i4": (6, 5),
    "i8": (7, 7),
    "f2": (10, 5),
    "f8": (11, 10),
    "u4": (12, 11),
    "c8": (14, 4),
}
FLOAT_FIELDS = {4: ("V4", 5), 10: ("V8", 1)}  # one value, and its wire type


def varint(value):
    value, out = value % (1 << 64), bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def tensor(name, data_type, dims, data=b""):
    return field(1, b"".join(map(varint, dims))) + field(2, data_type) + data + field(8, name.encode())


def external(name, dims, **entries):
    pairs = [field(13, field(1, key.encode()) + field(2, text.encode())) for key, text in entries.items()]
    return tensor(name, 1, dims, b"".join(pairs) + field(14, 1))


def model_bytes(*tensors, before=b"", after=b""):
    graph = b"".join(field(5, message) for message in tensors)
    return field(1, 8) + before + field(7, graph) + field(8, field(2, 17)) + after


def encoded_values(array, number):
    """Each value's bytes, and their wire type."""
    if number in FLOAT_FIELDS:
        unit, wire_type = FLOAT_FIELDS[number]
        return array.view(unit).tolist(), wire_type
    return [varint(value) for value in (array.view("u2") if array.dtype.kind == "f" else array).tolist()], 0


def typed_layouts(count=9001):
    """Maps names to an array and a TensorProto of it, for each way to write each typed field."""
    layouts = {}
    for code, (data_type, number) in TYPED_FIELDS.items():
        array = random_array(code, count)
        if array.dtype.kind in "iu":
            array >>= (np.arange(count) % (8 * array.itemsize)).astype(code)
        values, wire_type = encoded_values(array, number)
        runs = [field(number, b"".join(values[at : at + 1000])) for at in range(0, len(values), 1000)]
        ways = {
            "packed": field(number, b"".join(values)),
            "unpacked": b"".join(varint(number << 3 | wire_type) + value for value in values),
            "pieces": (field(12, b"a note") + field(number, b"")).join(runs),
        }
        for way, data in ways.items():
            layouts[f"{code}.{way}"] = array, tensor(f"{code}.{way}", data_type, [count], data)
    return layouts
