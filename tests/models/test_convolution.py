"""Each fast form against the plain convolution, in its values and in both gradients."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from microseg_jax.models.kernels import products, shifting, winograd
from microseg_jax.models.kernels.convolution import convolve, convolve_doubled, convolve_joined, plain
from microseg_jax.models.kernels.resampling import double, max_pool
from microseg_jax.support import runtime


def assert_agree(fast, slow, shape, kernel_shape, tolerances=(1e-5,) * 3):
    random = np.random.default_rng(sum(shape))
    x, kernel = (random.normal(size=each).astype(np.float32) for each in (shape, kernel_shape))
    gradient = random.normal(size=jax.eval_shape(slow, x, kernel).shape).astype(np.float32)

    def with_gradients(form):
        def run(x, kernel, gradient):
            y, backward = jax.vjp(form, x, kernel)
            return y, *backward(gradient)

        return runtime.jit(run)(x, kernel, gradient)

    for found, expected, tolerance in zip(with_gradients(fast), with_gradients(slow), tolerances, strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(1, 4, 4, 1), (3, 8, 20, 5), (3, 24, 20, 5)])
def test_winograd(shape):
    assert_agree(winograd.convolve, plain, shape, (3, 3, shape[-1], 7))


@pytest.mark.parametrize("shape", [(1, 1, 2, 5), (1, 33, 32, 3), (3, 32, 32, 3)])
def test_a_product_of_few_rows_or_of_several_blocks(shape):
    assert_agree(products.matmul, jnp.matmul, shape, (shape[-1], 4))


@pytest.mark.parametrize(
    ("shape", "features"), [((1, 4, 4, 1), 1), ((1, 4, 4, 3), 2), ((2, 16, 24, 40), 33), ((2, 32, 32, 3), 4)]
)
def test_rounded_products_stay_close_at_any_size(shape, features):
    with jax.default_matmul_precision("bfloat16"):
        assert_agree(products.matmul, jnp.matmul, shape, (shape[-1], features), (0.01,) * 3)
        assert_agree(winograd.convolve, plain, shape, (3, 3, shape[-1], features), (1e-5, 0.06, 0.06))


@pytest.mark.parametrize("shape", [(1, 1, 2, 3), (2, 9, 5, 6), (2, 6, 4, 3)])
def test_depthwise(shape):
    assert_agree(shifting.depthwise, plain, shape, (7, 7, 1, shape[-1]))


@pytest.mark.parametrize("shape", [(1, 2, 3, 2), (2, 16, 20, 3)])
def test_doubling_folds_into_the_kernel(shape):
    assert_agree(convolve_doubled, lambda x, kernel: plain(double(x), kernel), shape, (3, 3, shape[-1], 4))


@pytest.mark.parametrize("strides", [(8, 4, 2, 1), (2, 1), (4, 1)])
def test_coarser_maps_join_without_being_resized(strides):
    def maps(x):
        return [x[:, ::stride, ::stride, index:] for index, stride in enumerate(strides)]

    def slow(x, kernel):
        resized = [jax.image.resize(each, (*x.shape[:3], each.shape[-1]), "bilinear") for each in maps(x)]
        return plain(jnp.concatenate(resized, -1), kernel)

    channels = sum(4 - index for index in range(len(strides)))
    assert_agree(lambda x, kernel: convolve_joined(maps(x), kernel), slow, (2, 16, 24, 4), (3, 3, channels, 5))


@pytest.mark.parametrize("shape", [(1, 2, 2, 1), (2, 12, 8, 3)])
def test_pooling_breaks_ties_as_a_window_does(shape):
    def on_whole_numbers(pool):
        return lambda x, scale: scale * pool(x - jax.lax.stop_gradient(x) + x.round())

    forms = max_pool, lambda x: nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    assert_agree(*map(on_whole_numbers, forms), shape, (1,))


@pytest.mark.parametrize("channels", [3, 64])
@pytest.mark.parametrize(("size", "stride", "features"), [(3, 1, 1), (1, 2, 4), (3, 1, 4), (3, 2, 1)])
def test_any_size_finds_a_form_that_fits(size, stride, features, channels):
    forms = (lambda x, kernel, form=form: form(x, kernel, stride) for form in (convolve, plain))
    assert_agree(*forms, (2, 23, 28, channels), (size, size, channels, features))
