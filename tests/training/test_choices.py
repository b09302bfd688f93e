import types

import optax
import pytest

from microseg_jax import config
from microseg_jax.datasets.sizes import ObjectSizes
from microseg_jax.inference.saved_model import BUNDLED_FOLDER, SavedModel
from microseg_jax.support.errors import UserError
from microseg_jax.training import choices, freezing
from microseg_jax.training.experiments import Experiments
from microseg_jax.training.workdir import Workdir

SLIM = {"model.encoder": "resnet_tiny"}


def settled(pixels, frame, changes=None, images=100, width=None, separate=False):
    sizes = ObjectSizes(pixels, pixels / frame, width or pixels, in_a_frame=10)
    dataset = types.SimpleNamespace(objects=sizes, separates_objects=separate, size=lambda split: images)
    return choices.for_data(config.load("default", changes), dataset)


@pytest.mark.parametrize(
    ("pixels", "frame", "view"),
    [(200, 500, (False, 1, 224)), (35, 600, (True, 1, 128)), (120, 2500, (True, 0.4, 128)), (10, 100, (False, 1, 224))],
)
def test_the_view_follows_the_objects_size(pixels, frame, view):
    data = settled(pixels, frame, SLIM).data
    assert (data.tiles, data.scale, data.image_size) == view


def test_a_cpu_gets_fewer_and_smaller_steps_than_an_accelerator(monkeypatch, capsys):
    slow = settled(200, 500)
    assert (
        "whole frames, as 224x224 pixels in batches of 4. Network: pyramid on convnext_tiny" in capsys.readouterr().err
    )
    monkeypatch.setattr("microseg_jax.support.runtime.on_cpu", lambda: False)
    monkeypatch.setattr("jax.device_count", lambda: 6)
    fast = settled(200, 500)
    assert (fast.data.image_size, fast.train.batch_size, fast.train.steps_per_epoch) == (384, 18, 900)
    assert 100 < slow.train.steps_per_epoch < 150
    assert slow.model.pretrained == fast.model.pretrained == "bundled"
    assert slow.train.frozen and not fast.train.frozen
    assert slow.automatic == fast.automatic == set()


@pytest.mark.parametrize(("encoder", "pretrained"), [("resnet18", True), ("resnet_tiny", False)])
def test_the_users_own_values_stand(encoder, pretrained):
    found = settled(35, 600, {"model.encoder": encoder, "data.image_size": 64, "train.batch_size": 3})
    assert (found.model.pretrained, found.data.image_size, found.train.batch_size) == (
        pretrained,
        64,
        3,
    )


@pytest.mark.parametrize(
    ("pixels", "width", "scale", "paste"), [(36, 11, 1, 0.5), (16, 10, 1.5, 0), (5, 3, 3, 0), (120, 100, 0.4, 0)]
)
def test_instance_labels_are_learned_as_objects_at_a_size_that_shows_them(pixels, width, scale, paste):
    found = settled(pixels, 2000, SLIM, width=width, separate=True)
    assert (found.task, found.data.tiles, found.data.scale, found.augment.paste) == ("objects", True, scale, paste)


@pytest.mark.parametrize("frame", [400, 2500])
def test_a_given_scale_stands(frame):
    data = settled(120, frame, SLIM | {"data.scale": 0.7}).data
    assert (data.tiles, data.scale) == (True, 0.7)


@pytest.mark.parametrize(
    ("separate", "changes", "zooms"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"data.scale": 1.0}, False),
        (True, {"model.pretrained": False}, False),
        (True, {"model.name": "urnet"}, False),
    ],
)
def test_objects_are_learned_at_any_scale_if_the_first_weights_know_how(separate, changes, zooms):
    assert settled(35, 600, changes, separate=separate).data.zooms == zooms


@pytest.mark.parametrize(
    ("changes", "freezes"),
    [
        ({}, True),
        ({"model.pretrained": False}, False),
        ({"model.pretrained": True}, False),
        ({"train.frozen": []}, False),
    ],
)
def test_a_cpu_freezes_most_of_an_encoder_that_knows_micrographs(changes, freezes):
    train = settled(35, 600, changes).train
    weights = SavedModel.load(BUNDLED_FOLDER).variables["params"]
    freezing.check(weights, train.frozen)
    share = optax.tree.size(freezing.learning(weights, train.frozen)) / optax.tree.size(weights)
    assert (share < 0.15, train.encoder_rate) == (freezes, 0.5 if freezes else 0.1)


@pytest.mark.parametrize("changes", [{"task": "objects"}, {"objective": {"affinities": {"weight": 2}}}])
def test_the_network_that_is_checked_early_gives_way_to_the_one_that_the_data_asks_for(changes):
    changes, experiments = changes | SLIM | {"data.image_size": 32}, Experiments()
    experiments.build(choices.for_checking(config.load("default", changes)))
    chosen = settled(35, 600, changes | {"data.tiles": True, "data.octaves": 3}, separate=True)
    assert set(experiments.build(chosen).objective.entries) >= {"affinities", "sizes"}


def test_few_images_get_few_steps():
    assert settled(35, 600, SLIM, images=6).train.steps_per_epoch == 220


def test_a_resumed_run_keeps_its_first_choices(tmp_path):
    first, workdir = settled(120, 2500, SLIM), Workdir(tmp_path)
    workdir.begin(first)
    assert workdir.resume(config.load("default", SLIM)) == first


def test_only_some_keys_can_be_left_open():
    with pytest.raises(UserError, match="must be a valid integer"):
        config.load("default", {"train.epochs": "auto"})
