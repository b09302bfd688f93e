import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from helpers import cli, model_settings, refusal
from hypothesis import given
from hypothesis import strategies as st

from microseg_jax import models
from microseg_jax.models import layers, registry, variables
from microseg_jax.models.encoders import pretrained
from microseg_jax.models.kernels import resampling
from microseg_jax.support import runtime
from microseg_jax.support.errors import UserError


def size(**settings):
    return variables.measure(models.build(model_settings(**settings)), 352 if settings["name"] == "tvnet" else 256)


@pytest.mark.parametrize(
    ("encoder", "millions", "gmacs"),
    [
        ("resnet34", (22.01, 22.50, 22.76), 16.61),
        ("resnet50_narrow", (17.94, 19.88, 20.93), 23.07),
        ("resnet50", (25.48, 33.23, 37.42), 33.61),
    ],
)
def test_urnet_sizes(encoder, millions, gmacs):
    switches = (False, False), (True, False), (True, True)
    found = [size(name="urnet", encoder=encoder, mid_pred=mp, attention=attention) for mp, attention in switches]
    assert [each["parameters"] / 1e6 for each in found] == pytest.approx(millions, abs=0.006)
    assert found[-1]["gmacs"] == pytest.approx(gmacs, abs=0.006)


def test_info_gives_tvnets_size_without_fetching_weights(capsys):
    cli("info", "--config=tvnet_tvmi3k", "--json")
    found = json.loads(capsys.readouterr().out)
    assert (found["parameters"] / 1e6, found["gmacs"]) == pytest.approx((84.50, 30.96), abs=0.006)


def two_regions(probability):
    return probability, 1 - probability


def test_each_tvnet_switch_adds_its_part():
    def count(**options):
        return size(name="tvnet", encoder="resnet_tiny", **options)["parameters"]

    one_cascade_step = 3 * 3 * (9 * 32 * 32 + 2 * 32)  # Levels, regions, and a 3x3 with BatchNorm.
    assert count(cascade=3) - count(fba=False) == 3 * one_cascade_step
    assert count(hrf=False) < count()
    assert count(regions=f"{__file__}:two_regions") == count() - 2 * one_cascade_step // 3


class Pooled(models.Encoder):
    """An outside encoder whose stem has stride 4."""

    channels: tuple[int, ...] = (8, 8, 16, 16)

    def setup(self):
        self.mix = [layers.ConvNorm(features, 1) for features in (8, *self.channels)]

    def stem(self, image):
        return self.mix[0](nn.avg_pool(image, (4, 4), (4, 4)))

    def stage(self, level, x):
        return self.mix[level + 1](nn.avg_pool(x, (2, 2), (2, 2)) if level else x)


@pytest.mark.parametrize("name", ["urnet", "tvnet", "pyramid"])
@pytest.mark.parametrize(
    "encoder", [*registry.ENCODERS, f"{__file__}:Pooled"], ids=lambda name: name.rpartition(":")[2]
)
def test_any_encoder_fits_every_network_in_bfloat16(name, encoder):
    network = models.build(model_settings(name=name, encoder=encoder), {"logits": 1, "classes": 5})
    outputs, weights = jax.eval_shape(
        network.init_with_output, jax.random.key(0), jnp.zeros((2, 64, 96, 3), jnp.bfloat16)
    )
    assert (outputs["logits"].shape, outputs["classes"].shape) == ((2, 64, 96, 1), (2, 64, 96, 5))
    assert {x.dtype.name for x in jax.tree.leaves(outputs)} == {"bfloat16"}
    assert {x.dtype.name for x in jax.tree.leaves(weights)} == {"float32"}


def test_urnet_without_feedback_runs_once():
    outputs, _ = variables.shapes(models.build(model_settings(name="urnet", encoder="resnet_tiny", feedback=False)), 64)
    assert outputs.keys() == {"logits", "mid"}
    assert len(outputs["mid"]) == 3


def test_urnet_infers_as_it_trains_once_statistics_have_settled():
    network = models.URNet(Pooled(), mid_pred=False)
    weights, images = variables.initialize(network, 64, 0), jax.random.normal(jax.random.key(0), (4, 64, 64, 3))
    train = runtime.jit(lambda weights: network.apply(weights, images, mutable="batch_stats"))
    for _ in range(150):
        training, statistics = train(weights)
        weights |= statistics
    inference = runtime.jit(network.apply)(weights, images)
    np.testing.assert_allclose(inference["logits"], training["logits"], atol=2e-3 * np.abs(training["logits"]).max())


@given(st.sampled_from([(1, 1), (1, 4), (5, 3)]), st.integers(0, 99))
def test_double_is_bilinear_resizing(shape, seed):
    x = np.random.default_rng(seed).normal(size=(2, *shape, 3)).astype(np.float32)
    expected = jax.image.resize(x, (2, 2 * shape[0], 2 * shape[1], 3), "bilinear")
    np.testing.assert_allclose(jax.jit(resampling.double)(x), expected, atol=1e-6)


def test_the_three_regions_share_out_every_pixel():
    regions = np.array(models.tvnet.three_regions(jnp.array([0, 0.25, 0.5, 1])))
    assert regions.tolist() == [[0, 0, 0, 1], [0, 0.5, 1, 0], [1, 0.5, 0, 0]]


def test_weights_that_cannot_be_had_stop_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    start = "train", "--config=demo", f"--workdir={tmp_path}"
    assert "pretrained=False" in refusal(*start, "--config.model.pretrained=nobody/nothing")
    assert "neither a file" in refusal(*start, "--config.model.pretrained=typo.safetensors")
    assert "no ImageNet weights" in refusal(*start, "--config.model.pretrained=True")
    assert not (tmp_path / "config.json").exists()
    (tmp_path / "cut.safetensors").write_bytes(b"half")
    with pytest.raises(UserError, match="not a whole safetensors"):
        pretrained.load_encoder({}, tmp_path / "cut.safetensors")


def test_an_outside_encoders_weights_load_by_their_own_names(tmp_path):
    kernel = np.arange(6, dtype=np.float32).reshape(2, 3)
    safetensors.numpy.save_file({"blocks_0_1.fc1.kernel": kernel}, tmp_path / "own.safetensors")
    blank = {"params": {"encoder": {"blocks_0_1": {"fc1": {"kernel": 0 * kernel}}}}}
    np.testing.assert_array_equal(
        jax.tree.leaves(pretrained.load_encoder(blank, tmp_path / "own.safetensors")), [kernel]
    )
