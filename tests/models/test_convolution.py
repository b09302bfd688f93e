"""Each fast form against the plain convolution, in its values and in both gradients."""

import jax
import numpy as np
import pytest

from microseg_jax import runtime
from microseg_jax.models import depthwise, winograd
from microseg_jax.models.convolution import convolve, convolve_doubled, plain
from microseg_jax.models.resampling import double


def assert_agree(fast, slow, shape, kernel_shape):
    random = np.random.default_rng(sum(shape))
    x, kernel = (random.normal(size=each).astype(np.float32) for each in (shape, kernel_shape))
    gradient = random.normal(size=jax.eval_shape(slow, x, kernel).shape).astype(np.float32)

    def with_gradients(form):
        def run(x, kernel, gradient):
            y, backward = jax.vjp(form, x, kernel)
            return y, *backward(gradient)

        return runtime.jit(run)(x, kernel, gradient)

    for found, expected in zip(with_gradients(fast), with_gradients(slow), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(1, 4, 4, 1), (3, 8, 20, 5)])
def test_winograd(shape):
    assert_agree(winograd.convolve, plain, shape, (3, 3, shape[-1], 7))


@pytest.mark.parametrize("shape", [(1, 1, 2, 3), (2, 9, 5, 6)])
def test_depthwise(shape):
    assert_agree(depthwise.convolve, plain, shape, (7, 7, 1, shape[-1]))


@pytest.mark.parametrize("shape", [(1, 2, 3, 2), (2, 16, 20, 3)])
def test_doubling_folds_into_the_kernel(shape):
    assert_agree(convolve_doubled, lambda x, kernel: plain(double(x), kernel), shape, (3, 3, shape[-1], 4))


@pytest.mark.parametrize(("size", "stride", "features"), [(3, 1, 1), (1, 2, 4), (3, 1, 4), (3, 2, 1)])
def test_any_size_finds_a_form_that_fits(size, stride, features):
    forms = (lambda x, kernel, form=form: form(x, kernel, stride) for form in (convolve, plain))
    assert_agree(*forms, (2, 23, 28, 3), (size, size, 3, features))
