import numpy as np
import pytest
from helpers import two_discs
from sklearn.metrics import f1_score

import microseg_jax as ms


def test_masks_labels_and_probabilities_score_alike():
    truth = two_discs()
    shifted = np.roll(truth, 3, 1)
    forms = shifted, shifted > 0, np.where(shifted, 0.9, 0.2), shifted[..., None]
    for scores in (ms.metrics.score(form, truth) for form in forms):
        assert scores["dice"] == pytest.approx(f1_score(truth.ravel() > 0, shifted.ravel() > 0))
        assert scores["object_f1"] == 1


def test_a_batch_pools_its_pixels():
    scores = ms.metrics.score_all(np.array([[[1, 1, 1]], [[0, 0, 0]]]), np.array([[[1, 1, 1]], [[1, 0, 0]]]))
    assert (scores["images"], scores["dice"], scores["dice_per_image"]) == pytest.approx((2, 6 / 7, 0.5))


@pytest.mark.parametrize(("predicted", "words"), [([[-3.0, 2.0]], "sigmoid"), ([[1]], "one size"), ([1, 0], "H,W")])
def test_what_would_be_misread_is_refused(predicted, words):
    with pytest.raises(ms.UserError, match=words):
        ms.metrics.score(predicted, [[1, 0]])


@pytest.mark.parametrize("value", [1, 255])
def test_a_mask_of_bytes_has_the_objects_that_its_file_would(value):
    mask = np.array([[1, 0, 1, 0, 1]], bool)
    scores = ms.metrics.score(mask * np.uint8(value), mask)
    assert (scores["object_f1"], scores["count_error"]) == (1, 0)
