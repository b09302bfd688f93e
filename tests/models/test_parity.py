"""The Flax networks against their PyTorch twins and against timm, with the same weights."""

import functools
import re

import jax
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torch_models
from flax.traverse_util import flatten_dict, unflatten_dict
from helpers import model_settings

from microseg_jax import models
from microseg_jax.losses import objective
from microseg_jax.models import variables
from microseg_jax.models.encoders import pretrained
from microseg_jax.support import runtime
from microseg_jax.support.errors import UserError

SIZE = 64
RENAMES = [
    (r"^encoder\.conv1", "stem"),
    (r"^encoder\.units_(\d)_(\d)\.conv(\d)", lambda m: f"stages.{m[1]}.{m[2]}.body.{int(m[3]) - 1}"),
    (r"^encoder\.units_(\d)_(\d)\.downsample", r"stages.\1.\2.skip"),
    (r"^attend_", "attention."),
    (r"^decoder_", "decoders."),
    (r"^head\.Conv_(\d)", lambda m: f"head.{(0, 4, 2)[int(m[1])]}"),
    (r"^doubt\.narrow_(\d)", r"up_convs.\1.0"),
    (r"^doubt\.mix", "feedback.0"),
    (r"^doubt\.out", "feedback.2"),
    (r"^mid_(\d)\.ConvNorm_(\d)", lambda m: f"mid.{m[1]}.{1 - int(m[2])}"),
    (r"^mid_(\d)\.Conv_0", r"mid.\1.2"),
    (r"^project_(\d)", r"hrf_\1.project"),
    (r"^(hrf_\d)\.squeeze", r"\1.channel.0"),
    (r"^(hrf_\d)\.excite", r"\1.channel.2"),
    (r"^(fba_\d)_(\d)\.ConvNorm_", r"\1.\2.branches."),
    (r"^head_", "heads_"),
    (r"^(hrf|fba|heads)_(\d)", lambda m: f"{m[1]}.{int(m[2]) - 3}"),
    (r"(lift|merge)_", r"\1."),
    (r"\.conv\.", ".0."),
    (r"\.norm\.", ".1."),
    (r"(kernel|scale)$", "weight"),
    (r"(revised_)?(mean|var)$", r"running_\2"),
]


def calibrated(module):
    """Random BatchNorm weights, and running statistics that fit the activations."""
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            # At full strength, sixteen random bottlenecks grow float32's rounding to 1e-4, in PyTorch as well.
            layer.weight.data *= 0.4 if name.endswith(("bn3", "body.2.1")) else 1
            torch.nn.init.normal_(layer.bias, 0, 0.2)
    with torch.no_grad():
        module.train()(torch.randn(32, 3, SIZE, SIZE))
    return module.eval()


def blank(network):
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), variables.shapes(network, SIZE)[1])


def copy_weights(twin, weights, skip=()):
    state, flat = twin.state_dict(), flatten_dict(weights)
    for key in (key for key in flat if key[1] not in skip):
        name = ".".join(key[1:])
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        array = state[name].numpy().copy()
        flat[key] = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
    return unflatten_dict(flat)


def nhwc(tensor):
    return tensor.detach().numpy().transpose(0, 2, 3, 1)


def assert_close(ours, theirs):
    for mine, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert np.abs(mine - nhwc(other)).max() <= 1e-4 * other.abs().max()


def assert_same_function(network, weights, twin, loss, twin_loss, modes=(False,)):
    images = torch.randn(4, 3, SIZE, SIZE)
    masks = (torch.nn.functional.avg_pool2d(torch.randn(4, 1, SIZE, SIZE), 9, 1, 4) > 0.05).float()
    for training in modes:

        def run(weights, images, masks, training=training):
            outputs, _ = network.apply(weights, images, mutable=["batch_stats"] if training else [])
            return outputs, sum(
                objective.build(loss, {}, outputs)(outputs, {"mask": masks, "known": masks >= 0}).values()
            )

        outputs, value = runtime.jit(run)(weights, nhwc(images), nhwc(masks))
        with torch.no_grad():
            exact = twin.double().train(training)(images.double())  # So that only our own rounding counts.
        expected = jax.tree.map(torch.Tensor.float, exact)
        for name, maps in expected.items():
            assert_close(outputs[name.removesuffix("s") if name == "mids" else name], maps)
        assert value == pytest.approx(twin_loss(expected, masks).item(), rel=1e-4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("encoder", "extras", "modes"),
    [("resnet34", True, (False, True)), ("resnet50_narrow", False, (False,)), ("resnet50", True, (False,))],
)
def test_urnet(encoder, extras, modes):
    twin = calibrated(torch_models.URNet(encoder, mid_pred=extras, attention=extras))
    network = models.build(model_settings(name="urnet", encoder=encoder, mid_pred=extras, attention=extras))
    assert_same_function(network, copy_weights(twin, blank(network)), twin, "urnet", torch_models.urnet_loss, modes)


def test_tvnet_and_res2net(tmp_path):
    twin = calibrated(torch_models.TVNet())
    safetensors.torch.save_file(twin.encoder.state_dict(), tmp_path / "model.safetensors")
    network = models.build(model_settings(name="tvnet", encoder="res2net50d"))
    weights = pretrained.load_encoder(blank(network), tmp_path / "model.safetensors")
    assert_same_features(network, weights, twin.encoder)
    assert_same_function(network, copy_weights(twin, weights, ["encoder"]), twin, "tvnet", torch_models.tvnet_loss)


def assert_same_features(network, weights, features):
    images = torch.randn(2, 3, SIZE, SIZE)
    own = {collection: tree.get("encoder", {}) for collection, tree in weights.items()}
    assert_close(runtime.jit(network.encoder.apply)(own, nhwc(images)), features(images))


@pytest.mark.parametrize("encoder", ["resnet18", "resnet34", "resnet50", "convnext_tiny"])
def test_imagenet_encoders_match_timm(encoder):
    network = models.build(model_settings(name="urnet", encoder=encoder))
    try:
        path = pretrained.locate(network, True)
    except UserError as error:
        pytest.skip(str(error))
    twin = timm.create_model(encoder).eval()
    assert not twin.load_state_dict(safetensors.torch.load_file(path), strict=False).missing_keys
    features = functools.partial(twin.forward_intermediates, indices=4, intermediates_only=True)
    assert_same_features(network, pretrained.load_encoder(blank(network), path), features)


@pytest.mark.parametrize(("saved", "encoder"), [("resnet34", "resnet18"), ("resnet18", "resnet34")])
def test_weights_of_another_architecture_are_refused(saved, encoder, tmp_path):
    safetensors.torch.save_file(timm.create_model(saved).state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(UserError, match="another architecture"):
        pretrained.load_encoder(
            blank(models.build(model_settings(name="tvnet", encoder=encoder))), tmp_path / "w.safetensors"
        )
