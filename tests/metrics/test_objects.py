import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import comparison, objects, scores, tally
from microseg_jax.metrics.tally import Tally


def row(text, classes=None):
    """A digit is an object's number, and "?" is not labelled."""
    labels = np.array([[int(mark) if mark.isdigit() else 0 for mark in text]], np.int32)
    known = np.array([[mark != "?" for mark in text]]) if "?" in text else None
    return Annotation(labels, classes and np.array(classes), known)


@given(st.integers(0, 9999))
def test_matches_agree_with_the_best_assignment(seed):
    random = np.random.default_rng(seed)
    true = random.integers(0, 6, (3, 4)).repeat(3, 0).repeat(3, 1)
    ours, theirs = (
        Annotation.of_labels(x) for x in (np.where(random.random(true.shape) < 0.25, true[::-1], true), true)
    )
    bodies = ([each.instances == n for n in range(1, each.count + 1)] for each in (ours, theirs))
    first, second = bodies
    iou = np.array([[(a & b).sum() / (a | b).sum() for b in second] for a in first])
    chosen = iou[linear_sum_assignment(iou * (iou >= 0.5), maximize=True)]
    found, hits = objects.match(ours, theirs), chosen[chosen >= 0.5]
    assert (found.matched, found.matched_75) == (len(hits), (hits >= 0.75).sum())
    assert found.panoptic_quality() == pytest.approx(hits.sum() / ((ours.count + theirs.count) / 2))
    assert found.average_precision() == pytest.approx(len(hits) / (ours.count + theirs.count - len(hits)))


def test_each_true_object_is_found_missed_split_or_merged():
    truth, guess = row("111.22.333333.445566"), row("111....223344.555555")
    found = objects.match(guess, truth)
    assert (found.matched, found.missed, found.split, found.merged) == (1, 1, 1, 3)


def test_average_precision_is_by_image_and_biases_are_signed():
    summary = tally.summarise([Tally.of(row("1111...."), row("111.22.3")), Tally.of(row("...."), row("...."))])
    assert summary["object_ap"] == pytest.approx((1 / 3 + 1) / 2)
    assert [summary[f"{name}_bias"] for name in ("count", "area", "size")] == pytest.approx([-2 / 3, -1 / 3, 1])


def test_unlabelled_pixels_carry_no_score():
    truth = row("111..??????..")
    summary = scores.summarise([scores.score_image("", row("111...22.333."), truth)])
    assert [summary[key] for key in ("dice", "accuracy", "object_ap", "count_bias", "mae")] == [1, 1, 1, 0, 0]


def test_each_class_has_its_row():
    score = scores.score_image("", row("11.22.33", [0, 0, 2]), row("11.22.33", [0, 1, 2]))
    assert scores.summarise([score])["class_accuracy"] == pytest.approx(2 / 3)
    rows = scores.by_class([score], ["a", "b", "c", "absent"])
    assert {each["class"]: each["dice"] for each in rows} == pytest.approx({"a": 2 / 3, "b": 0, "c": 1})


def test_intervals_hold_the_estimate_and_need_enough_images():
    tallies = [Tally.of(row(guess), row("11.22.33")) for guess in ("11.22.33", "11.22...", "11......") * 4]
    summary = tally.summarise(tallies)
    assert all(low <= summary[name] <= high for name, (low, high) in comparison.intervals(tallies).items())
    assert comparison.intervals(tallies)["count_bias"] == pytest.approx((-0.49, -0.18), abs=0.03)
    assert comparison.intervals(tallies[:3]) == {}
