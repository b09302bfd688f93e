import jax
import jax.numpy as jnp
import numpy as np
import pytest

from microseg_jax import losses
from microseg_jax.losses import named, objective
from microseg_jax.support.errors import UserError

MASK = (jnp.arange(64).reshape(1, 8, 8, 1) % 8 < 3).astype(jnp.float32)
LOGITS = jax.random.normal(jax.random.key(0), MASK.shape)
URNET = {"logits": LOGITS, "first": -LOGITS, "mid": [LOGITS[:, :2, :2]], "uncertainty": LOGITS[:, :4, :4]}


def values(loss, changes=None, outputs=URNET, known=MASK >= 0):
    return objective.build(loss, changes or {}, outputs)(outputs, {"mask": MASK, "known": known})


@pytest.mark.parametrize("loss", named.OBJECTIVES)
def test_named_objectives_skip_outputs_that_a_network_lacks(loss):
    assert values(loss, outputs={"logits": LOGITS, "mid": []}).keys() <= {"mask", "pixel"}


def test_a_term_by_name_keeps_the_auxiliary_supervision():
    found = values("tversky", {"mask": {"weight": 3, "options": {"alpha": 0.6}}})
    assert found.keys() == {"mask", "mid", "uncertainty"}
    assert found["mask"] == pytest.approx(3 * sum(losses.tversky(x, MASK, alpha=0.6)[0] for x in (LOGITS, -LOGITS)))
    area_average = jnp.array([0.75, 0, 0.75, 0]).reshape(1, 2, 2, 1)
    assert found["mid"] == pytest.approx(losses.poly1(URNET["mid"][0], area_average)[0])


def test_entries_can_be_dropped_and_added():
    found = values("urnet", {"mid": {"weight": 0}, "extra": {"term": "microseg_jax.losses:dice"}})
    assert found.keys() == {"mask", "uncertainty", "extra"}
    assert found["extra"] == pytest.approx(losses.dice(LOGITS, MASK)[0])


def test_the_error_target_carries_no_gradient():
    gradient = jax.grad(lambda first: values("urnet", outputs=URNET | {"first": first})["uncertainty"])(LOGITS)
    assert not np.any(gradient)


@pytest.mark.parametrize("loss", ["urnet", "structure", "bce_pooled_dice", "lovasz_hinge", "cldice"])
def test_unlabelled_pixels_carry_no_gradient(loss):
    known = jnp.arange(64).reshape(MASK.shape) < 32

    @jax.jit
    @jax.grad
    def gradient(logits):
        return sum(values(loss, outputs={"logits": logits}, known=known).values())

    found = np.asarray(gradient(LOGITS))
    assert found[known].any() and not found[~known].any()
    np.testing.assert_array_equal(gradient(jnp.where(known, LOGITS, 9.0)), found)


@pytest.mark.parametrize(
    ("loss", "changes", "words"),
    [
        ("tverski", {}, "Did you mean 'tversky'"),
        ("urnet", {"mids": {"weight": 1}}, "Did you mean 'mid'"),
        ("urnet", {"mid": {"wieght": 1}}, "objective.mid.weight"),
        ("urnet", {"mid": 0.5}, "objective.mid.weight"),
        ("urnet", {"mid": {"options": {"epsilom": 1}}}, "epsilon"),
        ("urnet", {"mask": {"outputs": ["logit"]}}, "Did you mean 'logits'"),
        ("nowhere.py:term", {}, "does not exist"),
        ("optax:l2_loss", {}, "one value for each image"),
    ],
)
def test_mistakes_are_named(loss, changes, words):
    with pytest.raises(UserError, match=words):
        values(loss, changes)
