import json
import re
import shutil

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from helpers import (
    TINY_FLAGS,
    cli,
    darkness_model,
    labelled_folder,
    read_csv,
    refusal,
    save,
    snapshot,
    tiny,
    touching_pairs,
    two_discs,
    without_speed,
)
from scipy import ndimage

import microseg_jax as ms
from microseg_jax import config
from microseg_jax.datasets import prepare
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.models import variables
from microseg_jax.models.layers import Conv
from microseg_jax.support import files
from microseg_jax.training import choices, lock, optimizer
from microseg_jax.training.devices import Devices
from microseg_jax.training.step import Experiment
from microseg_jax.training.stopping import Stop
from microseg_jax.training.validation import Validation
from microseg_jax.training.workdir import Workdir


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_a_run_learns_and_leaves_all_its_files(trained):
    history, metrics = Workdir(trained).history(), Workdir(trained).metrics("test")
    assert [(line["epoch"], line["step"], line["validation/samples"]) for line in history] == [
        (e, 20 * e, 5) for e in (1, 2, 3)
    ]
    assert history[-1]["loss/mask"] == history[-1]["loss"] < history[0]["loss"]
    assert history[-1]["validation/dice"] > history[0]["validation/dice"]
    assert metrics["dice"] > 0.5
    assert metrics["images"] == len(read_csv(trained / "per_image.csv")) == 5
    events = next((trained / "tensorboard").iterdir()).read_bytes()
    assert b"validation/dice" in events and b"images_per_second" in events
    page = (trained / "report.html").read_text()
    assert "Synthetic" in page and "failed to learn" not in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:image/"}


def test_the_saved_model_is_the_best_epochs_and_validation_takes_the_final_route(tmp_path, monkeypatch):
    validate, credit = Validation.scores, iter([1, 1, 0])

    def validate_with_a_bad_last_epoch(*arguments):
        scores = validate(*arguments)
        return scores | {"dice": scores["dice"] * next(credit)}

    monkeypatch.setattr(Validation, "scores", validate_with_a_bad_last_epoch)
    metrics = ms.train(tiny({"score.test": False}), tmp_path)
    dice = [line["validation/dice"] for line in Workdir(tmp_path).history()]
    assert metrics["dice"] == max(dice) != dice[-1]
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(("last", "kept"), [(0.89, 3), (0.87, 2)])
def test_only_a_clear_lead_beats_the_end_of_a_cosine(tmp_path, monkeypatch, last, kept):
    validate, dice = Validation.scores, iter([0.5, 0.9, last])
    monkeypatch.setattr(Validation, "scores", lambda *arguments: validate(*arguments) | {"dice": next(dice)})
    ms.train(tiny({"score.settle": True, "train.schedule": "cosine"}), tmp_path)
    assert f"epoch {kept}" in (tmp_path / "report.html").read_text()


def test_an_accelerators_way_of_running_gives_the_same_history(tmp_path, monkeypatch):
    """Plain convolutions, and reports that are read late."""
    # Higher rates amplify rounding, which differs between CPUs.
    gentle = tiny({"train.learning_rate": 0.002, "activations": "float32"})
    ms.train(gentle, tmp_path / "cpu")
    monkeypatch.setattr("microseg_jax.support.runtime.on_cpu", lambda: False)
    ms.train(gentle, tmp_path / "other")
    for line, expected in zip(
        *(without_speed(Workdir(tmp_path / name).history()) for name in ("other", "cpu")), strict=True
    ):
        assert line == pytest.approx(expected, abs=0.01)


def test_rerunning_a_finished_run_changes_nothing(copy):
    before = snapshot(copy)
    cli("train", f"--workdir={copy}")
    cli("train", f"--workdir={copy}", "--config.cuda_graphs=False", "--config.train.profile_steps=3")
    assert ms.train(tiny(), copy) == Workdir(copy).metrics("test")
    assert snapshot(copy) == before


def test_a_run_can_be_extended_but_not_shortened(copy, trained):
    cli(f"--workdir={copy}", "--config.train.epochs", "4")
    assert Workdir(copy).history()[:-1] == Workdir(trained).history()
    assert len(list((copy / "checkpoints").iterdir())) == 2
    assert "reached epoch 4" in refusal(f"--workdir={copy}", "--config.train.epochs=2")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--config.train.epoch=4", "Did you mean 'train.epochs'"),
        ("--config.model.widht=4", "Did you mean 'model.width'"),
        ("--config.train.epochs=many", "must be a valid integer"),
        ("--config.data.image_size=50", "multiple of 32, such as 64"),
        ("--config.parallel=pamp", "'jit' or 'pmap'"),
        ("--config.train.accumulate=3", "nearest that does is 9"),
        ("--config=demoo", "Did you mean 'demo'"),
        ("--config.seed=5", "belongs to another config: seed is 0 there and 5 here"),
        ("--config=unet_emds6", "belongs to another config"),
    ],
)
def test_a_mistake_gets_one_message_and_overwrites_nothing(flag, words, copy):
    before = snapshot(copy)
    assert words in refusal("train", f"--workdir={copy}", flag)
    assert snapshot(copy) == before


def test_a_typo_in_a_config_file_is_named(tmp_path):
    lines = "import microseg_jax as ms", "def get_config():", "  config = ms.load_config('demo')"
    for line, words in (("config.trian.epochs = 1", "trian"), ("config.train.epoch = 1", "'train.epochs'")):
        path = tmp_path / f"{len(line)}.py"
        path.write_text("\n".join([*lines, f"  {line}", "  return config"]))
        assert words in refusal("info", f"--config={path}")


def test_a_demo_config_takes_a_folder(tmp_path):
    data = config.load("tvnet_demo", {"data.path": tmp_path}).data
    assert (data.name, data.options) == ("image_folder", {})


def test_a_folder_of_other_results_is_not_taken_over(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "report.html" in refusal("train", "--config=demo", f"--workdir={tmp_path}")


def test_a_live_workdir_is_refused(copy):
    with lock.exclusive(Workdir(copy).path):
        assert "Another run" in refusal(f"--workdir={copy}", "--config.train.epochs=4")


def test_own_folder_needs_no_config_and_resumes_as_first_resolved(tmp_path):
    command = "train", f"--data={labelled_folder(tmp_path / 'data')}", f"--workdir={tmp_path / 'run'}"
    cli(*command, *TINY_FLAGS, "--config.model.pretrained=False", "--config.train.epochs=0")
    stored = json.loads((tmp_path / "run/config.json").read_text())
    assert (stored["data"]["tiles"], stored["data"]["scale"], Workdir(tmp_path / "run").history()) == (True, 1, [])
    cli(*command, "--config=default", *TINY_FLAGS, "--config.model.pretrained=False")
    assert Workdir(tmp_path / "run").metrics("test")["dice"] > 0.9
    save(tmp_path / "data/masks/0.png", two_discs(5) > 0)
    assert "have changed" in refusal(*command)


def test_too_little_data_is_explained(tmp_path):
    assert "at least three" in refusal(
        "train", f"--data={labelled_folder(tmp_path / 'data', 2)}", f"--workdir={tmp_path}"
    )


def built(settings):
    """On a slim encoder, which traces quickly and gives the same outputs."""
    slim = {"model.encoder": settings.model.encoder and "resnet_tiny", "data.image_size": 64, "train.frozen": []}
    return Experiment.build(config.load(settings, slim), Devices("jit"))


@pytest.mark.slow
@pytest.mark.parametrize("name", config.shipped())
def test_shipped_configs_and_their_variants_build_their_objectives(name):
    shipped = config.load(name)
    assert config.load(json.loads(json.dumps(config.as_dict(shipped)))) == config.load(ms.load_config(name)) == shipped
    for variant in shipped.sweep.variants or [{}]:
        settings = config.load(shipped, {key: value for key, value in variant.items() if key != "name"})
        assert built(choices.for_machine(settings)).objective.entries


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("urnet_emds6", {0: 5e-5, 9: 5e-5, 10: 5e-5 * 0.99, 1199: 5e-5 * 0.99**119}),
        ("tvnet_tvmi3k", {499: 1e-4, 500: 1e-5}),
        ("demo", {0: 8e-4, 5: 4e-3, 120: 0}),
    ],
)
def test_learning_rates(name, rates):
    schedule = optimizer.schedule(config.load(name).train, 10)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, rel=1e-4, abs=1e-9)


def one_step(changes, sample):
    experiment = Experiment.build(tiny(changes), Devices("jit"))
    state = experiment.initial_state(variables.initialize(experiment.network, 32, 0))
    batch = {"sample": sample, "number": np.arange(8, dtype=np.uint32), "signals": np.zeros((8, 2), np.float32)}
    return state, *experiment.train_step(10)(experiment.devices.put_state(state), batch)


SAMPLES = np.random.default_rng(0).integers([0] * 6 + [1], [255, 255, 255, 1, 3, 2, 2], (8, 32, 32, 7), np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "loss"), [("urnet", "urnet"), ("tvnet", "tvnet"), ("pyramid", "bce_pooled_dice")])
def test_a_step_of_each_network_learns_objects_and_classes(name, loss):
    changes = {"model": {"name": name, "encoder": "resnet_tiny"}, "task": "objects", "loss": loss}
    experiment = Experiment.build(config.load("demo", changes | {"data.image_size": 32}), Devices("jit"), classes=2)
    random = np.random.default_rng(0)
    before = jax.tree.map(lambda x: random.uniform(0.01, 0.1, x.shape).astype(x.dtype), experiment.variable_shapes)
    batch = {"sample": SAMPLES, "number": np.arange(8, dtype=np.uint32), "signals": np.zeros((8, 2), np.float32)}
    state, report = experiment.train_step(10)(experiment.devices.put_state(experiment.initial_state(before)), batch)
    assert report["finite"] and all(value > 0 for value in report["terms"].values())
    assert report["terms"].keys() >= {"mask", "affinities", "classes"}
    gradients = optax.tree.get(state["optimizer"], "mu")
    assert all(any(np.any(x) for x in jax.tree.leaves(gradients[part])) for part in ("encoder", "task"))


class TwoChannels(nn.Module):
    @nn.compact
    def __call__(self, image):
        return {"logits": Conv(2)(image)}


def test_a_network_with_the_wrong_maps_is_refused(tmp_path):
    command = "train", "--config=demo", f"--workdir={tmp_path}", "--config.model.encoder="
    command += (f"--config.model.name={__file__}:TwoChannels",)
    assert "'logits' is [B,64,64,1]" in refusal(*command)
    assert "no field `heads`" in refusal(*command, "--config.task=objects")


@pytest.mark.parametrize("name", ["validation/metrics.json", "validation/per_image.csv", "code.json"])
def test_a_new_run_keeps_a_users_files(name, tmp_path):
    files.write(tmp_path / name, "mine")
    assert name in refusal("train", "--config=demo", f"--workdir={tmp_path}")
    assert (tmp_path / name).read_text() == "mine"


def test_a_resumed_run_keeps_a_users_files(copy):
    shutil.copytree(copy / "checkpoints/60", copy / "checkpoints/60.backup")
    files.write(copy / "validation/metrics.json", "mine")
    assert "validation/metrics.json" in refusal(f"--workdir={copy}", "--config.train.epochs=4")
    (copy / "validation/metrics.json").rename(copy / "validation/notes.json")
    cli(f"--workdir={copy}", "--config.train.epochs=4")
    assert (copy / "checkpoints/60.backup").exists() and (copy / "validation/notes.json").read_text() == "mine"


def test_accumulation_gives_the_whole_batchs_gradient():
    plain = {"model": {"name": f"{__file__}:Plain", "encoder": ""}, "activations": "float32"}
    (_, whole, report), (_, parts, parts_report) = (one_step(plain | {"train.accumulate": n}, SAMPLES) for n in (1, 4))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-8), whole["optimizer"], parts["optimizer"]
    )
    assert float(parts_report["terms"]["mask"]) == pytest.approx(float(report["terms"]["mask"]), rel=1e-5)


@pytest.mark.parametrize(("share", "alike"), [(0.9, False), (1.0, True)])
def test_the_last_steps_are_upright(share, alike):
    plain = {"model": {"name": f"{__file__}:Plain", "encoder": ""}}
    never_turned = {"augment": {"flip": False, "rotate": 0}}
    losses = [one_step(plain | each, SAMPLES)[2]["terms"] for each in ({"train.upright_share": share}, never_turned)]
    assert (float(losses[0]["mask"]) == pytest.approx(float(losses[1]["mask"]), rel=1e-5)) == alike


def test_the_encoder_moves_at_its_own_rate_in_bfloat16(monkeypatch):
    monkeypatch.setattr("microseg_jax.support.runtime.compute_dtype", lambda _: jax.numpy.bfloat16)
    changes = {
        "model": {"name": f"{__file__}:Plain", "encoder": ""},
        "train": {"encoder_rate": 0.1, "warmup_epochs": 0},
    }
    before, after, report = one_step(changes, SAMPLES)
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), before["variables"]["params"], after["variables"]["params"])
    assert (moved["encoder"]["kernel"], moved["head"]["kernel"]) == pytest.approx((0.002, 0.02), rel=1e-3)
    assert report["terms"]["mask"].dtype == after["variables"]["params"]["head"]["kernel"].dtype == np.float32


class Plain(nn.Module):
    """Without BatchNorm, so that a batch's parts do not affect each other."""

    width: int
    levels: int

    @nn.compact
    def __call__(self, image):
        return {"logits": Conv(1, name="head")(nn.relu(Conv(self.width, name="encoder")(image)))}


def test_validation_settles_the_threshold_and_the_smallest_object(tmp_path):
    """The frames have a pale halo that is no part of the cells, and specks."""
    for index in range(8):
        truth = touching_pairs(index, (128, 128))[1] > 0
        grey = np.where(truth, 60, np.where(ndimage.binary_dilation(truth, iterations=2), 110, 190)).astype(np.uint8)
        grey[::32, ::32] = 60
        save(tmp_path / f"images/{'abcdefgh'[index]}.png", grey)
        save(tmp_path / f"masks/{'abcdefgh'[index]}.png", truth)
    model = darkness_model({"data.path": tmp_path, "score.settle": True})
    validation = Validation(prepare.prepare(model.spec.settings.data), model, Stop())
    spec = validation.settled(model.variables)
    assert spec.threshold == 0.7 and spec.min_area > 1
    result = ms.Segmenter(SavedModel(spec, model.variables))(grey)
    assert np.array_equal(result.mask, truth)
