"""Rewrites an OpenVINO model so that its large products take 8-bit factors, which a CPU with VNNI sums far faster.

Each product's input is scaled by its own largest value as it arrives. So nothing is calibrated, and nothing can clip.
"""

import functools
import platform
from typing import Any

import numpy as np

from microseg_jax.inference.openvino_package import core, openvino

_FEWEST_TERMS = 96  # A shorter sum gains less than the rounding costs, and hides its errors less.
_LEVELS, _LARGEST_WEIGHT = 256, 127
_TINY = np.float32(1e-20)


@functools.cache
def is_supported() -> bool:
    """Without VNNI, an x86 CPU adds two products in 16 bits, which overflows. So we try the largest factors."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    ops, ones = openvino().opset13, np.ones((1, _FEWEST_TERMS, 1, 1), np.float32)
    given = ops.parameter(ones.shape, np.float32)
    model = openvino().Model([ops.convolution(ops.relu(given), ones, [1, 1], [0, 0], [0, 0], [1, 1])], [given])
    compiled = core().compile_model(rewritten(model), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return bool(np.isclose(compiled(ones)[0].item(), _FEWEST_TERMS))


def rewritten(model: Any) -> Any:
    """The same model, changed in place."""
    ops, passes = openvino().opset13, openvino().passes
    passes.ConstantFolding().run_on_model(model)
    rounded_input = functools.cache(_rounded_input)  # Several products may read one tensor.
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        if kind not in ("Convolution", "MatMul") or node.input_value(1).get_node().get_type_name() != "Constant":
            continue
        weights = node.input_value(1).get_node().data
        summed, scaled = ((1, 2, 3), (1, 2, 3)) if kind == "Convolution" else ((0,), (-1,))
        if np.prod([weights.shape[axis] for axis in summed]) < _FEWEST_TERMS:
            continue
        readers = node.output(0).get_target_inputs()
        levels, largest = rounded_input(node.input_value(0), scaled)
        node.set_arguments([levels, _rounded_weights(weights, summed)])
        restored = ops.multiply(node, largest).output(0)
        for reader in readers:
            reader.replace_source_output(restored)
    model.validate_nodes_and_infer_types()
    return model


def _rounded_input(tensor: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
    """Its levels from -1 or 0 to 1, and what they must be multiplied by."""
    ops, one = openvino().opset13, np.float32(1)
    is_positive = _is_never_negative(tensor)
    largest = ops.reduce_max(tensor if is_positive else ops.abs(tensor), np.array(axes), keep_dims=True)
    largest = ops.maximum(largest, _TINY)
    least = np.float32(0 if is_positive else -128 / 127)
    scaled = ops.multiply(tensor, ops.divide(one, largest))
    return ops.fake_quantize(scaled, least, one, least, one, _LEVELS).output(0), largest


def _is_never_negative(tensor: Any) -> bool:
    """Such a tensor gets twice the levels, and saves a pass."""
    node = tensor.get_node()
    match node.get_type_name():
        case "Relu":
            return True
        case "Interpolate" | "MaxPool" | "AvgPool" | "Slice" | "StridedSlice":
            return _is_never_negative(node.input_value(0))
        case "Concat" | "Add":
            return all(map(_is_never_negative, node.input_values()))
    return False


def _rounded_weights(weights: np.ndarray, axes: tuple[int, ...]) -> Any:
    """Each output channel has a step of its own."""
    ops = openvino().opset13
    step = np.abs(weights).max(axes, keepdims=True).clip(_TINY) / _LARGEST_WEIGHT
    levels = ops.constant((weights / step).round().astype(np.int8))
    return ops.multiply(ops.convert(levels, np.float32), step).output(0)
