"""Cross-validation: each fold is an ordinary run in a workdir of its own, and their scores are pooled."""

import contextlib
import dataclasses
import functools
import statistics
from collections.abc import Sequence
from typing import Any

from microseg_jax import config
from microseg_jax.evaluation import score_files
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.metrics.scores import ImageScore
from microseg_jax.settings import Settings
from microseg_jax.support import console, files
from microseg_jax.training import hosts, inputs, lock, opening, scoring, single
from microseg_jax.training.experiments import Experiments
from microseg_jax.training.scoring import Outcome
from microseg_jax.training.stopping import Stop
from microseg_jax.training.workdir import Workdir, cross_validates, values_of

TABLE = "per_fold.csv"


@dataclasses.dataclass(frozen=True)
class _FoldScore(ImageScore):
    fold: int

    def row(self) -> dict[str, Any]:
        return super().row() | {"fold": self.fold}


def cross_validate(
    workdir: Workdir, requested: Settings, experiments: Experiments, held: contextlib.ExitStack, trust_code: bool
) -> None:
    """Locks the workdir for as long as `held` lasts."""
    settings = hosts.from_primary(lambda: _open(workdir, requested, held))
    outcomes: dict[int, Outcome] = {}
    for index, place in enumerate(workdir.trainings(settings)):
        of_fold = hosts.from_primary(functools.partial(fold_settings, workdir, settings, index))
        with contextlib.ExitStack() as fold_held:
            if run := opening.open_run(place, of_fold, experiments, fold_held, trust_code):
                hosts.from_primary(functools.partial(_begin_fold, workdir, settings, place))
                outcomes[index] = single.carry_out(run)
    if hosts.from_primary(lambda: workdir.is_finished(settings)):
        return
    hosts.from_primary(lambda: _begin(workdir, settings))
    every = [outcomes.get(index) or _scored_again(workdir, settings, index) for index in range(settings.data.folds)]
    hosts.from_primary(lambda: _write(workdir, settings, every))


def fold_settings(workdir: Workdir, settings: Settings, index: int) -> Settings:
    """Every fold takes the first one's choices, so that all share a recipe, a view and a compiled step."""
    _, first = first_training(workdir, settings)
    chosen = settings.automatic - {"model.pretrained"}  # It may name an address, which no workdir can vouch for.
    chosen |= {f"model.{key}" for key in first.model.options}
    return config.load(settings, values_of(first, chosen if index else ()) | {"data.fold": index})


def first_training(workdir: Workdir, requested: Settings) -> tuple[Workdir, Settings]:
    """A run's workdir or its first fold's, and `requested` as that has settled it."""
    place = workdir.trainings(requested)[0]
    return place, place.resume(config.load(requested, {"data.fold": 0} if cross_validates(requested) else None))


def _open(workdir: Workdir, requested: Settings, held: contextlib.ExitStack) -> Settings:
    workdir.resume(requested)  # Refuses another run's folder before a lock is put there.
    held.enter_context(lock.exclusive(workdir.path))
    settings = workdir.resume(requested)
    if not workdir.is_finished(settings):
        workdir.check_results()
        score_files.own_files(workdir.path, "--workdir").check([TABLE])
    return settings


def _begin(workdir: Workdir, settings: Settings) -> None:
    workdir.begin(settings)
    score_files.own_files(workdir.path, "--workdir").remove([TABLE])


def _begin_fold(workdir: Workdir, settings: Settings, fold: Workdir) -> None:
    _begin(workdir, settings)
    console.say(f"Running {fold.path.name}, one of {settings.data.folds}.")


def _scored_again(workdir: Workdir, settings: Settings, index: int) -> Outcome:
    """Of a fold that an earlier command finished. Its tables are too coarse to pool."""
    place = workdir.trainings(settings)[index]
    model, inherited = hosts.from_primary(
        lambda: (place.saved_model(place.resume(fold_settings(workdir, settings, index))), place.inherited())
    )
    return scoring.score(Segmenter(model), hosts.on_each(lambda: inputs.reopen(model.spec, inherited)), Stop())


def _write(workdir: Workdir, settings: Settings, outcomes: Sequence[Outcome]) -> None:
    split, places = settings.score.shown_split, workdir.trainings(settings)
    rows = _table([place.metrics(split) for place in places])
    with score_files.own_files(workdir.path, "--workdir").replacing([TABLE]):
        files.write_csv(workdir.path / TABLE, list(rows[-1]), rows)
    scoring.write(workdir, settings, _pooled(outcomes), folds=rows, histories=[place.history() for place in places])


def _table(folds: Sequence[dict[str, float]]) -> list[dict[str, Any]]:
    """A row for each fold, then their mean and their standard deviation."""
    columns = {name: [fold[name] for fold in folds] for name in folds[0] if all(name in fold for fold in folds)}
    return [
        *({"fold": index, **fold} for index, fold in enumerate(folds)),
        {"fold": "mean"} | {name: statistics.fmean(values) for name, values in columns.items()},
        {"fold": "std"} | {name: statistics.stdev(values) for name, values in columns.items()},
    ]


def _pooled(outcomes: Sequence[Outcome]) -> Outcome:
    """The report shows each fold's best image and its worst."""
    scores: dict[str, list[ImageScore]] = {}
    for index, outcome in enumerate(outcomes):
        for split, found in outcome.scores.items():
            scores.setdefault(split, []).extend(_FoldScore(**vars(score), fold=index) for score in found)
    shown = [outcome.shown for outcome in outcomes if outcome.shown]
    best = [example for results in shown for example in results.best[:1]]
    worst = [example for results in shown for example in results.worst[:1]]
    results = dataclasses.replace(shown[0], scores=scores[shown[0].split], best=best, worst=worst)
    return Outcome(scores, results, outcomes[0].credit)
