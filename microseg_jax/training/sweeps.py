"""Runs a config's variants and seeds, each as an ordinary run in a workdir of its own."""

import contextlib
import itertools
import re
from collections.abc import Mapping
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from microseg_jax import config as configuration
from microseg_jax.datasets import prepare
from microseg_jax.settings import Settings
from microseg_jax.support import console, files
from microseg_jax.support.errors import UserError
from microseg_jax.support.nested import flatten
from microseg_jax.support.own_files import OwnFiles
from microseg_jax.training import folds, hosts, inputs, lock, run, sweep_summary
from microseg_jax.training.failures import shared as shared_failures
from microseg_jax.training.sweep_summary import Variant
from microseg_jax.training.workdir import Workdir

# Each file, and what it held in 0.2.0, which did not list its files.
_SUMMARY = {
    "summary.csv": b"validation_dice_std",
    "summary.md": b"Validation gain (95%)",
    "summary.tex": rb"Validation gain (95\%)",
    "report.html": b"Validation gain (95%)",
    "sweep.json": b'"failures"',
}


def sweep(config: configuration.Source, workdir: files.PathLike, trust_code: bool = False) -> str:
    """Trains each of a config's variants with each of its seeds, and compares them.

    It finishes every run that it can, and raises afterwards if any failed. A second call resumes.

    Args:
        config: as for `train`, with `sweep.variants` and `sweep.seeds`.
        workdir: the folder for the runs and their summary.
        trust_code: let a config.json import the code that it names.

    Returns:
        The table, as Markdown.

    Example:
        >>> import microseg_jax as ms
        >>> config = ms.load_config("demo")
        >>> config.model.update(name="unet", encoder="", width=8, levels=2)
        >>> config.train.epochs = 1
        >>> config.sweep.update(variants=[{"name": "dice", "loss": "dice"}, {"name": "bce", "loss": "bce"}], seeds=[0])
        >>> "Validation Dice" in ms.sweep(config, "runs/losses")
        True
    """
    with shared_failures():
        return _sweep(configuration.load_config(config, trust_code), files.absolute(workdir))


def _sweep(linked: ConfigDict, root: epath.Path) -> str:
    """Variants are laid over the config itself, so that what is linked to their keys follows them."""
    base = configuration.load(linked)
    changes = _variants(base)
    variants = [Variant(name) for name in changes]
    fingerprints: dict[str, str] = {}
    failures: list[str] = []
    is_unpooled = False

    def planned(name: str, seed: int) -> Settings:
        own = {"seed": seed, "score.validation": True, "sweep.variants": [], "sweep.seeds": []}
        split = {"data.near_copies_together": base.data.near_copies_together}
        settings = configuration.load(linked, split | changes[name] | own)
        return configuration.with_pooling(settings, False) if is_unpooled else settings

    def workdir_of(name: str, seed: int) -> Workdir:
        return Workdir(root / "runs" / _folder(name) / f"seed{seed}")

    with contextlib.ExitStack() as held:

        def open_root() -> None:
            if (root / "config.json").exists():
                raise UserError(f"{root} holds other results than a sweep's. Choose another --workdir.")
            _fingerprint(base, fingerprints)
            held.enter_context(lock.exclusive(root))
            _own_files(root).check(_SUMMARY)
            for name, seed in itertools.product(changes, base.sweep.seeds):
                if workdir_of(name, seed).has_own_code:  # Before any run, or new code would join the old in one table.
                    workdir_of(name, seed).check_code(planned(name, seed))

        hosts.from_primary(open_root)
        if hosts.from_primary(lambda: _lets_near_copies_part(root)):
            base = configuration.load(base, {"data.near_copies_together": False})
        is_unpooled = hosts.from_primary(lambda: _began_without_pooling(root, changes))
        for seed in base.sweep.seeds:  # Seed by seed, so that an early look already compares like with like.
            for variant in variants:
                place = workdir_of(variant.name, seed)
                try:
                    _run(planned(variant.name, seed), place, root, fingerprints)
                    variant.runs[seed], variant.requested = place, variant.requested or planned(variant.name, seed)
                except Exception as error:  # A user's own term or model may fail in any way.
                    cause = error if isinstance(error, UserError) else repr(error)
                    failures.append(f"{variant.name}, seed {seed}: {cause}")
                    console.say(f"Failed: {failures[-1]}")
        table = hosts.from_primary(lambda: _summarise(root, base, variants, failures))
    if failures:
        console.say(table)
        raise UserError("\n- ".join(["Some runs failed; the summary holds the others:", *failures]))
    return table


def _lets_near_copies_part(root: epath.Path) -> bool:
    """As the runs of 0.2.0 did. Further seeds and variants must then share their split."""
    stored = _stored_configs(root, "*")
    return bool(stored) and not any(settings.data.near_copies_together for settings in stored)


def _began_without_pooling(root: epath.Path, changes: Mapping[str, Mapping[str, Any]]) -> bool:
    """As TVNet did before 0.8.0. Further seeds and variants must then share that wiring."""
    unsaid = [name for name in changes if "model.pooling" not in dict(flatten(changes[name]))]
    stored = [settings.model for name in unsaid for settings in _stored_configs(root, _folder(name))]
    return {model.options.get("pooling") for model in stored if model.name == "tvnet"} == {False}


def _stored_configs(root: epath.Path, variant_folder: str) -> list[Settings]:
    paths = root.glob(f"runs/{variant_folder}/seed*/config.json")
    return [settings for path in paths if (settings := Workdir(path.parent).stored_config())]


def _own_files(root: files.PathLike) -> OwnFiles:
    return OwnFiles(root, "--workdir", _SUMMARY)


def _variants(config: Settings) -> dict[str, dict[str, Any]]:
    listed, seeds = config.sweep.variants, config.sweep.seeds
    names = [variant.get("name") if isinstance(variant, Mapping) else None for variant in listed]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UserError("sweep.variants must list entries such as {'name': 'dice', 'loss': 'dice'}. See demo_losses.")
    if len({_folder(str(name)).casefold() for name in names}) < len(names):
        raise UserError(f"Two of sweep.variants have the same name, but for case or punctuation: {names}. Rename one.")
    if not seeds or len(set(seeds)) < len(seeds):
        raise UserError(f"sweep.seeds is {seeds}, but must list different seeds, such as [0, 1, 2].")
    return {variant["name"]: {key: value for key, value in variant.items() if key != "name"} for variant in listed}


def _folder(name: str) -> str:
    return re.sub(r"[^\w+=.-]|^\.", "_", name)


def _fingerprint(config: Settings, known: dict[str, str]) -> str:
    """Reads the data once for all the runs that share it."""
    key = config.data.model_dump_json(exclude={"fingerprint", "fold"})
    if key not in known:
        known[key] = prepare.fingerprint(config.data)
    return known[key]


def _run(config: Settings, place: Workdir, root: files.PathLike, fingerprints: dict[str, str]) -> None:
    def finished() -> bool:
        first = folds.first_training(place, config)[1]
        inputs.check_fingerprint(first, _fingerprint(first, fingerprints))
        whole = all(each.report.exists() for each in place.trainings(config))
        if not (done := whole and place.is_finished(place.resume(config))):
            console.say(f"\nRunning {place.path.parent.name}, {place.path.name}")
            _own_files(root).remove(["sweep.json"])
        return done

    if not hosts.from_primary(finished):
        run.train(config, place.path)
        jax.clear_caches()  # The next seed finds its programs in the compilation cache on disk.


def _summarise(folder: files.PathLike, config: Settings, variants: list[Variant], failures: list[str]) -> str:
    """sweep.json says what the summary was made from, so that an unchanged one is not made again."""
    root, made_from = files.absolute(folder), {"config": configuration.as_dict(config), "failures": failures}
    if not any(variant.runs for variant in variants):
        return ""
    made_from["collapsed"] = sweep_summary.collapses(variants)
    for remark in made_from["collapsed"]:
        console.say(remark)
    whole = all((root / name).exists() for name in _SUMMARY)
    if not whole or files.digest(files.read_json(root / "sweep.json")) != files.digest(made_from):
        with _own_files(root).replacing(_SUMMARY):
            sweep_summary.write(root, config, variants, failures)
            files.write_json(root / "sweep.json", made_from)
    console.say(f"Open {root / 'report.html'}")
    return (root / "summary.md").read_bytes().decode()
