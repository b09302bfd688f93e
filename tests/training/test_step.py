"""One training step, with the optimisers, averages and random keys that a config can ask for."""

import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from helpers import TINY_FLAGS, photograph, two_discs
from scipy import ndimage

from microseg_jax import config
from microseg_jax.annotation import Annotation
from microseg_jax.datasets import samples
from microseg_jax.formats.view import View
from microseg_jax.models import variables
from microseg_jax.support import files, plugins, runtime
from microseg_jax.support.errors import UserError
from microseg_jax.training.devices import Devices
from microseg_jax.training.step import Experiment

RATE, STEPS = 0.1, 21
SAMPLE = samples.pack(photograph(two_discs()), Annotation.of_labels(two_discs()), View(32))
LOSSES_PAGE = (Path(__file__).parents[2] / "docs/losses.md").read_text()
BOUNDARY_EXAMPLE = re.findall(r"```python\n(.*?)```", LOSSES_PAGE, re.DOTALL)[1]


class Level(nn.Module):
    """Every logit is one weight."""

    dropout: float = 0.0

    @nn.compact
    def __call__(self, image):
        level = self.param("level", nn.initializers.ones, (1, 1)) + 0 * image[..., :1]
        return {"logits": nn.Dropout(self.dropout, deterministic=not self.is_mutable_collection("batch_stats"))(level)}


def slope_of_three(logits, target):
    return 3 * logits.mean()


def stepped(changes, steps=(0,)):
    """The experiment, and its state and loss after each step."""
    plain = {
        "model": {"name": f"{__file__}:Level", "encoder": ""},
        "loss": f"{__file__}:slope_of_three",
        "data.image_size": 32,
        "train": {"batch_size": 2, "epochs": 1, "learning_rate": RATE, "optimizer": "sgd"},
    }
    experiment = Experiment.build(config.load(plain, changes), Devices("jit"))
    state = experiment.initial_state(variables.initialize(experiment.network, 32, 0))
    step, history = experiment.train_step(STEPS), []
    for done in steps:
        batch = {"sample": np.stack([SAMPLE] * 2), "number": np.uint32([2 * done, 2 * done + 1])}
        state, report = jax.device_get(step(state, batch | {"signals": np.zeros((2, 2), np.float32)}))
        history.append((state, report["terms"]["mask"]))
    return experiment, history


def level(weights):
    return weights["params"]["level"].item()


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        ({"optimizer_options.momentum": 0.5}, 1 - RATE * (3 + 4.5)),
        ({"clip_norm": 2}, 1 - 2 * RATE * 2),
        ({"weight_decay": 1}, 0.6 - RATE * (3 + 0.6)),
        ({"optimizer": "lion"}, 1 - 2 * RATE),
        ({"optimizer": "adagrad"}, 1 - 3 * RATE * (9.1**-0.5 + 18.1**-0.5)),  # Its state does not start from zeros.
    ],
)
def test_two_steps_are_those_of_the_named_optimiser(train, expected):
    _, history = stepped({"train": train}, (0, 1))
    assert level(history[-1][0]["variables"]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("train", "words"),
    [
        ({"optimizer": "adamm"}, "Did you mean 'adam"),
        ({"optimizer_options.momentun": 1}, "momentum"),
        ({"optimizer": "lbfgs"}, "cannot take a step"),
        ({"frozen": ["encoder/*"]}, "matches no weight"),
        ({"frozen": ["*"]}, "nothing would be learned"),
    ],
)
def test_an_optimiser_that_cannot_work_is_refused(train, words):
    with pytest.raises(UserError, match=words):
        stepped({"train": train}, ())


@pytest.mark.parametrize("accumulate", [1, 2])
def test_frozen_weights_stay_and_the_others_learn_as_before(accumulate):
    unet = {"model": {"name": "unet", "width": 4, "levels": 2}, "train": {"weight_decay": 1, "accumulate": accumulate}}
    experiment, [(free, _)] = stepped(unet)
    start = flatten_dict(variables.initialize(experiment.network, 32, 0)["params"], sep="/")
    _, [(state, _)] = stepped(unet | {"train.frozen": ["*/kernel"]})
    unfrozen = flatten_dict(free["variables"]["params"], sep="/")
    for path, found in flatten_dict(state["variables"]["params"], sep="/").items():
        assert found == pytest.approx((start if path.endswith("kernel") else unfrozen)[path], abs=1e-6)
    assert jax.tree.structure(state["variables"]) == jax.tree.structure(free["variables"])


def test_the_average_is_what_is_validated():
    experiment, history = stepped({"train.average": 0.25}, (0, 20))
    first, second = (level(experiment.trained_variables(state)) for state, _ in history)
    assert (first, second) == pytest.approx((0.7, 0.25 * 0.7 + 0.75 * 0.4))


def test_progress_runs_from_the_first_step_to_the_last():
    _, history = stepped({"objective.mask.weight": [0, 1], "train.learning_rate": 1e-9}, (0, 10, STEPS - 1))
    assert [loss for _, loss in history] == pytest.approx([0, 1.5, 3])


def test_dropout_differs_between_steps_and_repeats_for_each():
    _, history = stepped({"model.dropout": 0.5, "train.learning_rate": 1e-12}, (0, 1, 0))
    first, second, again = (loss for _, loss in history)
    assert first == again != second and first == pytest.approx(3, abs=0.3)


def test_a_failed_graph_names_the_key_that_turns_graphs_off():
    with pytest.raises(UserError, match="cuda_graphs=False"), runtime.explaining_graph_failures():
        raise jax.errors.JaxRuntimeError("INTERNAL: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED")


def test_the_boundary_examples_distances_are_scipys(tmp_path):
    (tmp_path / "boundary.py").write_text(BOUNDARY_EXAMPLE)
    signed_distance, mask = plugins.load_file(tmp_path / "boundary.py").signed_distance, two_discs() > 0
    found = jax.jit(signed_distance)(np.stack([mask, mask & False])[..., None])[..., 0]
    expected = ndimage.distance_transform_edt(~mask) - ndimage.distance_transform_edt(mask)
    np.testing.assert_allclose(found, [expected, 0 * expected], atol=1e-5)
    assert len(BOUNDARY_EXAMPLE.splitlines()) <= 25


@pytest.mark.slow
def test_the_boundary_example_trains_outside_the_checkout(tmp_path):
    (tmp_path / "boundary.py").write_text(BOUNDARY_EXAMPLE)
    command = [sys.executable, "-m", "microseg_jax", "--config=boundary.py", "--workdir=run", *TINY_FLAGS]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "loss/boundary" in (tmp_path / "run/metrics.jsonl").read_text()
    assert files.read_json(tmp_path / "run/metrics.json")["dice"] > 0.5
