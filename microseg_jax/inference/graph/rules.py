"""JAX's primitives that move or combine values, as ONNX operators. Each function bears its primitive's name."""

import itertools
import math
import string
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from microseg_jax.inference.graph.builder import CHANNELS_FIRST, Builder, Shape, Tensor, Unsupported, Value, is_fixed

RULES: dict[str, Callable[..., Any]] = {}  # Each takes the builder, the result's shape, the operands and the params.
_TO_THE_END = np.iinfo(np.int64).max


def _rule(function: Callable[..., Any]) -> Callable[..., Any]:
    RULES[function.__name__.removesuffix("_")] = function
    return function


@_rule
def conv_general_dilated(graph: Builder, shape: Shape, x: Value, kernel: Value, **params: Any) -> Tensor:
    of_x, of_kernel, of_result = params["dimension_numbers"]
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1 or np.min(params["padding"]) < 0:
        raise Unsupported("a transposed or cropping convolution")
    name = graph.node(
        "Conv",
        graph.arranged(x, of_x),
        graph.arranged(kernel, of_kernel),
        strides=params["window_strides"],
        pads=_pads(params["padding"]),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return Tensor(name, shape, tuple(of_result))


@_rule
def dot_general(graph: Builder, shape: Shape, left: Value, right: Value, **params: Any) -> Tensor:
    (summed_left, summed_right), (paired_left, paired_right) = params["dimension_numbers"]
    names = graph.arranged(left), graph.arranged(right)
    if (summed_left, summed_right, paired_left, len(right.shape)) == ((len(left.shape) - 1,), (0,), (), 2):
        return Tensor.plain(graph.node("MatMul", *names), shape)
    of_left = string.ascii_lowercase[: len(left.shape)]
    of_right = list(string.ascii_lowercase[len(left.shape) :][: len(right.shape)])
    for one, other in zip((*summed_left, *paired_left), (*summed_right, *paired_right), strict=True):
        of_right[other] = of_left[one]
    free = [letter for letter in (*of_left, *of_right) if (letter in of_left) != (letter in of_right)]
    equation = f"{of_left},{''.join(of_right)}->{''.join([of_left[axis] for axis in paired_left] + free)}"
    return Tensor.plain(graph.node("Einsum", *names, equation=equation), shape)


@_rule
def bilinear(graph: Builder, shape: Shape, x: Tensor, **_: Any) -> Tensor:
    if shape == x.shape:
        return x
    if shape[-1] == 1:
        return _stretched(graph, _stretched(graph, x, shape[1]), shape[2])
    sizes = np.array(shape[1:3])
    scales = sizes / x.shape[1:3]
    # ONNX rounds the size down, so a scale that float32 cannot hold is rounded up.
    scales = np.where(scales.astype(np.float32) < scales, np.nextafter(scales.astype(np.float32), np.inf), scales)
    name = graph.node(
        "Resize", graph.arranged(x, CHANNELS_FIRST), "", np.array([1, 1, *scales], np.float32), mode="linear"
    )
    return Tensor(name, shape, CHANNELS_FIRST)


@_rule
def layer_norm(graph: Builder, shape: Shape, x: Tensor, scale: Value, bias: Value, epsilon: Any, **_: Any) -> Tensor:
    rows = graph.reshaped(x, (math.prod(shape[:-1]), shape[-1]))  # With four axes, OpenVINO would transpose twice.
    names = [graph.arranged(value) for value in (rows, scale, bias)]
    normalised = graph.node("LayerNormalization", *names, axis=-1, epsilon=float(epsilon))
    return graph.reshaped(Tensor.plain(normalised, rows.shape), shape)


@_rule
def reduce_window_max(graph: Builder, shape: Shape, x: Tensor, **params: Any) -> Tensor:
    return Tensor(graph.node("MaxPool", graph.arranged(x, CHANNELS_FIRST), **_window(**params)), shape, CHANNELS_FIRST)


@_rule
def reduce_window_sum(graph: Builder, shape: Shape, x: Tensor, **params: Any) -> Tensor:
    return _window_sum(graph, shape, x, **_window(**params))


@_rule
def reduce_sum(graph: Builder, shape: Shape, x: Tensor, axes: tuple[int, ...], **_: Any) -> Tensor:
    source = graph.reshaped_from.get(x)
    if source and tuple(axes) == (2, 4) and len(x.shape) == 6:
        batch, rows, height, columns, width, channels = x.shape
        if source.shape == (batch, rows * height, columns * width, channels):  # Pooling, as `pool_like` writes it.
            return _window_sum(graph, shape, source, kernel_shape=[height, width], strides=[height, width])
    return _reduced(graph, "ReduceSum", shape, x, axes)


@_rule
def reduce_max(graph: Builder, shape: Shape, x: Tensor, axes: tuple[int, ...], **_: Any) -> Tensor:
    return _reduced(graph, "ReduceMax", shape, x, axes)


@_rule
def reduce_min(graph: Builder, shape: Shape, x: Tensor, axes: tuple[int, ...], **_: Any) -> Tensor:
    return _reduced(graph, "ReduceMin", shape, x, axes)


@_rule
def transpose(graph: Builder, shape: Shape, x: Tensor, permutation: tuple[int, ...], **_: Any) -> Tensor:
    return Tensor(x.name, shape, tuple(permutation.index(axis) for axis in x.order))


@_rule
def reshape(graph: Builder, shape: Shape, x: Tensor, dimensions: Any = None, **_: Any) -> Tensor:
    if dimensions is not None:
        raise Unsupported("a reshape that transposes")
    return graph.reshaped(x, shape)


@_rule
def squeeze(graph: Builder, shape: Shape, x: Tensor, **_: Any) -> Tensor:
    return graph.reshaped(x, shape)


@_rule
def broadcast_in_dim(graph: Builder, _: Shape, /, x: Value, *, shape: Shape, **params: Any) -> Tensor:
    sizes = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
    slim = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    return graph.expanded(x.reshape(slim) if isinstance(x, np.ndarray) else graph.reshaped(x, slim), shape)


@_rule
def concatenate(graph: Builder, shape: Shape, *parts: Value, dimension: int, **_: Any) -> Tensor:
    first = next(part for part in parts if isinstance(part, Tensor))
    names = [graph.arranged(part, first.order) for part in parts]
    return Tensor(graph.node("Concat", *names, axis=first.axis(dimension)), shape, first.order)


@_rule
def split(graph: Builder, _: Shape, x: Tensor, sizes: tuple[int, ...], axis: int, **__: Any) -> list[Tensor]:
    parts = []
    for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)]):
        shape = (*x.shape[:axis], int(stop - start), *x.shape[axis + 1 :])
        parts.append(_sliced(graph, shape, x, {axis: (start, 1)}))
    return parts


@_rule
def slice_(graph: Builder, shape: Shape, x: Tensor, start_indices: Any, strides: Any, **_: Any) -> Tensor:
    return _sliced(graph, shape, x, dict(enumerate(zip(start_indices, strides or [1] * len(shape), strict=True))))


@_rule
def gather(graph: Builder, shape: Shape, x: Tensor, starts: Value, dimension_numbers: Any, **params: Any) -> Tensor:
    """With a symbolic batch, JAX writes a plain slice as a gather."""
    if not isinstance(starts, np.ndarray) or starts.ndim != 1:
        raise Unsupported("indexing with an array")
    cuts = {axis: (start, 1) for axis, start in zip(dimension_numbers.start_index_map, starts, strict=True)}
    return graph.reshaped(_sliced(graph, params["slice_sizes"], x, cuts), shape)


@_rule
def rev(graph: Builder, shape: Shape, x: Tensor, dimensions: tuple[int, ...], **_: Any) -> Tensor:
    axes, count = [x.axis(axis) for axis in dimensions], len(dimensions)
    return Tensor(graph.node("Slice", x.name, [-1] * count, [-_TO_THE_END] * count, axes, [-1] * count), shape, x.order)


@_rule
def pad(graph: Builder, shape: Shape, x: Tensor, value: Value, padding_config: Any, **_: Any) -> Tensor:
    if any(between for _, _, between in padding_config):
        raise Unsupported("padding between values")
    pads = _pads([padding_config[axis][:2] for axis in x.order])
    return Tensor(graph.node("Pad", x.name, pads, graph.arranged(value)), shape, x.order)


def _stretched(graph: Builder, x: Tensor, size: int) -> Tensor:
    """A map's rows, resized by a matrix product, become its columns. `Resize` is slow on a single channel."""
    batch, rows, columns, _ = x.shape
    weights = np.asarray(jax.image.resize(np.eye(rows, dtype=np.float32), (size, rows), "bilinear", antialias=False))
    name = graph.node("MatMul", weights, graph.arranged(x, CHANNELS_FIRST))
    return Tensor(name, (batch, columns, size, 1), (0, 3, 2, 1))


def _pads(padding: Any) -> list[int]:
    """Each axis's two ends -> ONNX's list of all beginnings, then all ends."""
    return np.transpose(padding).ravel().tolist()


def _window(window_dimensions: Any, window_strides: Any, padding: Any, **params: Any) -> dict[str, Any]:
    others = *window_dimensions[::3], *window_strides[::3], *params["base_dilation"], *params["window_dilation"]
    if len(window_dimensions) != 4 or set(others) != {1} or np.any(padding[::3]):
        raise Unsupported("pooling over other axes than rows and columns")
    return {"kernel_shape": window_dimensions[1:3], "strides": window_strides[1:3], "pads": _pads(padding[1:3])}


def _window_sum(graph: Builder, shape: Shape, x: Tensor, **window: Any) -> Tensor:
    mean = graph.node("AveragePool", graph.arranged(x, CHANNELS_FIRST), count_include_pad=1, **window)
    return Tensor(graph.node("Mul", mean, np.float32(math.prod(window["kernel_shape"]))), shape, CHANNELS_FIRST)


def _reduced(graph: Builder, operator: str, shape: Shape, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    kept = [axis for axis in x.order if axis not in axes]
    name = graph.node(operator, x.name, [x.axis(axis) for axis in axes], keepdims=0, noop_with_empty_axes=1)
    return Tensor(name, shape, tuple(sorted(kept).index(axis) for axis in kept))


def _sliced(graph: Builder, shape: Shape, x: Tensor, cuts: dict[int, tuple[int, int]]) -> Tensor:
    """`cuts` has the start and the step of the axes that do not simply start at 0."""
    rows = []
    for axis, size in enumerate(shape):
        start, step = cuts.get(axis, (0, 1))
        if size != x.shape[axis]:
            if not (is_fixed(size) and is_fixed(x.shape[axis])):
                raise Unsupported("a slice of the batch")
            rows.append([start, start + step * size, x.axis(axis), step])
    return Tensor(graph.node("Slice", x.name, *np.transpose(rows).tolist()), shape, x.order) if rows else x
