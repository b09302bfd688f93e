"""Products with 8-bit factors, held against NumPy's exact ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import flax_maps, random_model
from numpy.lib.stride_tricks import sliding_window_view

import microseg_jax as ms
from microseg_jax.inference import cpu_backend, eight_bits
from microseg_jax.inference.openvino_package import core, openvino

needs_vnni = pytest.mark.skipif(not eight_bits.is_supported(), reason="this CPU has no VNNI")
RANDOM = np.random.default_rng(0)
KERNEL, MATRIX = RANDOM.normal(size=(8, 16, 3, 3)).astype("f"), RANDOM.normal(size=(144, 8)).astype("f")


def compiled(shape, layers):
    ops = openvino().opset13
    given = ops.parameter(shape, np.float32)
    model = eight_bits.rewritten(openvino().Model([layers(ops, given)], [given]))
    return core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def relative_error(found, expected, axis=None):
    return np.linalg.norm(found - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


@needs_vnni
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("magnitude", [1e-6, 1, 1e6])
def test_a_convolution_is_rounded_and_close_at_any_magnitude(rectified, magnitude):
    def layers(ops, x):
        return ops.convolution(ops.relu(x) if rectified else x, KERNEL, [1, 1], [0, 0], [0, 0], [1, 1])

    x = np.float32(magnitude * np.random.default_rng(1).normal(size=(1, 16, 9, 9)))
    windows = sliding_window_view(x.clip(0) if rectified else x, (3, 3), (2, 3))
    network = compiled(x.shape, layers)
    assert 1e-4 < relative_error(network(x)[0], np.einsum("bcyxij,fcij->bfyx", windows, KERNEL)) < 0.02
    assert not network(0 * x)[0].any()


@needs_vnni
@pytest.mark.parametrize("combine", ["concat", "add"])
def test_negative_values_survive_beside_rectified_ones(combine):
    def layers(ops, x):
        both = ops.concat([ops.relu(x), x], 1) if combine == "concat" else ops.add(ops.relu(x), x)
        return ops.convolution(both, KERNEL, [1, 1], [0, 0], [0, 0], [1, 1])

    x = np.float32(np.random.default_rng(1).normal(size=(1, 8 if combine == "concat" else 16, 3, 3)))
    both = np.concatenate([x.clip(0), x], 1) if combine == "concat" else x.clip(0) + x
    assert relative_error(compiled(x.shape, layers)(x)[0].ravel(), np.tensordot(KERNEL, both[0], 3)) < 0.03


@needs_vnni
@given(st.lists(st.integers(-6, 6), min_size=5, max_size=5))
def test_a_loud_pixel_does_not_drown_the_others_in_a_dense_layer(powers):
    x = np.float32(np.random.default_rng(2).normal(size=(1, 5, 144)) * 10.0 ** np.array(powers)[:, None])
    network = compiled(x.shape, lambda ops, x: ops.matmul(x, MATRIX, False, False))
    assert relative_error(network(x)[0], x @ MATRIX, axis=-1).max() < 0.03


@needs_vnni
@pytest.mark.parametrize("name", ["urnet", "tvnet"])
def test_the_papers_networks_stay_close_to_flax(name, monkeypatch):
    monkeypatch.setattr(cpu_backend, "_is_fragile", lambda *_: False)
    saved = random_model({"model": {"name": name, "encoder": "resnet_tiny"}})
    backend, tiles = ms.Segmenter(saved).backend, np.random.default_rng(3).integers(0, 256, (1, 64, 64, 3), np.uint8)
    backend.precision = "int8"
    expected = flax_maps(saved, tiles)["logits"][0]
    assert 1e-6 < np.abs(next(backend(tiles))["logits"] - expected).mean() < 0.01


def test_a_cpu_whose_sums_would_overflow_is_known():
    program = "from microseg_jax.inference import eight_bits; assert not eight_bits.is_supported()"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
