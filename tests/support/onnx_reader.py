"""What the onnx package makes of a model's tensors. Needs the peers."""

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


def describe_onnx(path, with_constants=False):
    graph = onnx.load(path).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    if with_constants:
        tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    return {
        name: describe_numpy(
            array, EXTRA_TYPES.get(array.dtype.name), numpy_helper.from_array(array).raw_data
        )
        for name, array in arrays.items()
        if array.dtype.name not in UNSERVED_TYPES and array.dtype.kind != "U"
    }
