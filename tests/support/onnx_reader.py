"""What the onnx package makes of a model's initializers. Needs the peers."""

import onnx
from onnx import numpy_helper
from support.numpy_arrays import describe_numpy

EXTRA_TYPES = {
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8_e4m3",
    "float8_e4m3fnuz": "f8_e4m3fnuz",
    "float8_e5m2": "f8_e5m2",
    "float8_e5m2fnuz": "f8_e5m2fnuz",
    "float8_e8m0fnu": "f8_e8m0",
    "float4_e2m1fn": "f4_e2m1",
}
UNSERVED_TYPES = {"object", "int4", "uint4", "int2", "uint2"}


def describe_onnx(path):
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    return {
        name: describe_numpy(
            array, EXTRA_TYPES.get(array.dtype.name), numpy_helper.from_array(array).raw_data
        )
        for name, array in arrays.items()
        if array.dtype.name not in UNSERVED_TYPES and array.dtype.kind != "U"
    }
