"""Graphs derived from Flax, held against Flax itself, in OpenVINO and in ONNX Runtime."""

import os
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from helpers import darkness_model, photograph, two_discs
from networks import flax_maps, onnx_session, random_model

import microseg_jax as ms
from microseg_jax.inference import cache, cpu_backend, graphs
from microseg_jax.inference.export import export
from microseg_jax.inference.graph import convert
from microseg_jax.inference.jax_backend import JaxBackend
from microseg_jax.inference.saved_model import SavedModel

TILES = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "encoder", "task"),
    [
        ("urnet", "resnet_tiny", "masks"),
        ("tvnet", "resnet_tiny", "masks"),
        ("pyramid", "resnet_tiny", "objects"),
        pytest.param("unet", "", "objects", marks=SLOW),
        pytest.param("urnet", "resnet50_narrow", "objects", marks=SLOW),
        pytest.param("tvnet", "res2net50d", "objects", marks=SLOW),
        pytest.param("pyramid", "convnext_tiny", "objects", marks=SLOW),
    ],
)
def test_the_exported_and_the_predicting_graph_match_flax(name, encoder, task, tmp_path):
    saved = random_model({"model": {"name": name, "encoder": encoder}, "task": task}, ["a", "b"] * (task == "objects"))
    saved.save(tmp_path)
    export(tmp_path, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert [each.version for each in onnx.load(tmp_path / "m.onnx").opset_import] == [18]
    exported = onnx_session(tmp_path / "m.onnx").run(None, {"image": TILES.transpose(0, 3, 1, 2).astype(np.float32)})
    segmenter = ms.Segmenter(saved)
    assert isinstance(segmenter.backend, cpu_backend.CpuBackend)
    predicted, expected = list(segmenter.backend(TILES)), flax_maps(saved, TILES)
    for head, maps in zip(saved.spec.task.heads, exported, strict=True):
        assert expected[head].std() > 0.003  # Flat maps would match whatever the graph did.
        np.testing.assert_allclose(maps.transpose(0, 2, 3, 1), expected[head], atol=1e-4)
        np.testing.assert_allclose([each[head] for each in predicted], expected[head], atol=1e-4)


def test_the_bundled_graph_is_the_bundled_network():
    """After a change to the bundled model, scripts/bundle_model.py derives it anew."""
    segmenter = ms.Segmenter.load()
    tile = segmenter.spec.view(photograph(two_discs()))
    expected = flax_maps(segmenter.saved, tile[None])["logits"][0]
    fastest = next(segmenter.backend([tile]))["logits"] > 0.5
    assert 2 * (fastest & (expected > 0.5)).sum() / (fastest.sum() + (expected > 0.5).sum()) > 0.98
    np.testing.assert_allclose(next(segmenter.backend([tile], exact=True))["logits"], expected, atol=1e-4)


def _layer(module):
    with jax.ensure_compile_time_eval():
        variables = module.init(jax.random.key(0), np.zeros((1, 6, 8, 4), np.float32))
    return lambda x: module.apply(variables, x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: nn.gelu(x, approximate=False) + nn.gelu(x) + nn.relu6(9 * x) + nn.silu(x) + nn.leaky_relu(x),
        lambda x: jnp.where(x > 0.2, x**3, jnp.log1p(jnp.abs(x))) - nn.softplus(x) * (x <= 0),
        lambda x: nn.softmax(x.swapaxes(1, 3), 2) + x.swapaxes(1, 3).min((1, 2), keepdims=True),
        lambda x: jnp.pad(jnp.flip(x, 1).swapaxes(1, 2)[:, 1:5], ((0, 0), (1, 2), (0, 1), (0, 0)), constant_values=2),
        lambda x: jnp.einsum("bhwc,bhvc->bhwv", x, x) + x[:, :, 3, :1, None],
        lambda x: jax.image.resize(x, (x.shape[0], 9, 5, 4), "cubic"),
        lambda x: jnp.concatenate([jnp.ones_like(x), *jnp.split(x, [1], -1)], -1),
        lambda x: nn.avg_pool(x, (3, 2), (2, 1), "SAME") + nn.max_pool(x, (3, 2), (2, 1), "SAME"),
        lambda x: _layer(nn.Conv(6, (3, 2), (2, 1), feature_group_count=2))(x),
        lambda x: _layer(nn.Conv(3, (3, 3), kernel_dilation=2))(x),
        lambda x: _layer(nn.GroupNorm(2))(x),
    ],
)
def test_operations_that_a_users_network_may_have(function):
    x = np.random.default_rng(0).standard_normal((3, 6, 8, 4), np.float32)
    shape = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), 6, 8, 4), np.float32)
    graph = convert.to_onnx(lambda inputs: {"y": function(inputs["x"])}, {"x": shape})
    (found,) = onnx_session(graph.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(found, jax.jit(function)(x), atol=1e-5, rtol=1e-5)


def test_jax_runs_a_network_that_has_no_graph(capsys, tmp_path):
    saved = darkness_model({"model.name": "networks:Sorting"})
    segmenter = ms.Segmenter(saved)
    assert isinstance(segmenter.backend, JaxBackend)
    assert "'sort'" in capsys.readouterr().err
    assert np.array_equal(segmenter(photograph(two_discs())).mask, two_discs() > 0)
    saved.save(tmp_path)
    with pytest.raises(ms.UserError, match=r"cannot be exported.*'sort'"):
        export(tmp_path, tmp_path / "m.onnx", trust_code=True)


def test_a_graph_is_derived_once_and_again_if_its_file_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("MICROSEG_CACHE", str(tmp_path))
    saved, derive, calls = random_model(), graphs._derived, []
    monkeypatch.setattr(graphs, "_derived", lambda *given: calls.append(1) or derive(*given))
    first = graphs.graph_of(saved, False)
    assert (graphs.graph_of(saved, False), len(calls)) == (first, 1)
    (path,) = (tmp_path / "networks").iterdir()
    path.write_bytes(first[::-1])
    assert (graphs.graph_of(saved, False), len(calls)) == (first, 2)


def test_the_cache_forgets_the_oldest_and_need_not_be_writable(tmp_path, monkeypatch):
    monkeypatch.setenv("MICROSEG_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 25)
    for age, key in enumerate("abc"):
        cache.write(key, b"0123456789")
        os.utime(next((tmp_path / "networks").glob(f"{key}-*")), (age, age))
    assert [cache.read(key) is not None for key in "abc"] == [False, True, True]
    (tmp_path / "file").touch()
    monkeypatch.setenv("MICROSEG_CACHE", str(tmp_path / "file"))
    cache.write("d", b"1")
    assert cache.read("d") is None


def test_a_kept_compilation_gives_the_same_bits_and_other_weights_replace_it(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_backend, "_MANY_WEIGHTS", 0)
    random_model().save(tmp_path)
    first = next(ms.Segmenter.load(tmp_path).backend(TILES))["logits"]
    with monkeypatch.context() as patched:
        patched.setattr(cpu_backend.CpuBackend, "_model", pytest.fail)
        backend = ms.Segmenter.load(tmp_path).backend
        np.testing.assert_array_equal(next(backend(TILES))["logits"], first)
    other = random_model(seed=1)
    backend.use(other.variables)
    np.testing.assert_allclose(next(backend(TILES))["logits"], flax_maps(other, TILES)["logits"][0], atol=1e-4)


def test_a_tile_whose_mask_is_fragile_is_computed_in_float32(monkeypatch):
    monkeypatch.setattr(cpu_backend, "_MANY_WEIGHTS", 0)
    saved = random_model({"activations": "fastest"})
    exact = flax_maps(saved, TILES)["logits"][0]
    wavering, sure = (ms.Segmenter(saved, threshold=each).backend for each in (float(np.median(exact)), 0.9999))
    np.testing.assert_allclose(next(wavering(TILES))["logits"], exact, atol=1e-5)
    assert (np.abs(next(sure(TILES))["logits"] - exact).max() > 1e-5) == (cpu_backend.fastest_precision() != "f32")
    np.testing.assert_allclose(next(sure(TILES, exact=True))["logits"], exact, atol=1e-5)


@pytest.mark.slow
def test_a_cpu_with_fewer_instructions_finds_the_same_through_a_shared_cache():
    program = "import microseg_jax as ms; print(ms.Segmenter.load()(ms.read_image(ms.SAMPLE)).mask.sum())"
    areas = [
        int(subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"ONEDNN_MAX_CPU_ISA": limit}))
        for limit in ("ALL", "AVX2")
    ]
    assert areas[0] == pytest.approx(areas[1], rel=0.005)


@pytest.mark.slow
def test_the_fastest_precision_keeps_masks_and_counts_on_real_images(real_data):
    fastest = ms.Segmenter.load()
    if fastest.backend.precision == "f32":
        pytest.skip("this CPU has no faster precision")
    exact = ms.Segmenter(SavedModel(fastest.spec, fastest.saved.variables))
    exact.backend.precision = "f32"
    images = [ms.read_image(path) for path in sorted((real_data("EMDS-5") / "EMDS5-Original").glob("*.png"))[::5]]
    counts, shared, total = np.zeros(2), 0, 0
    for image in images:
        one, other = fastest(image), exact(image)
        shared, total = shared + (one.mask & other.mask).sum(), total + one.mask.sum() + other.mask.sum()
        counts += one.annotation.count, other.annotation.count
    assert 2 * shared / total > 0.995
    assert counts[0] == pytest.approx(counts[1], rel=0.01, abs=1)
