"""Compares a sweep's finished runs."""

import csv
import dataclasses
import io
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from microseg_jax.evaluation import frame_scores
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.metrics.comparison import paired_difference
from microseg_jax.models import build, variables
from microseg_jax.reporting import sweep_report
from microseg_jax.settings import Settings
from microseg_jax.support import files
from microseg_jax.tfds_builders import prepare
from microseg_jax.training.workdir import Workdir

_SHOWN_FRAMES = 5


@dataclasses.dataclass
class Variant:
    name: str
    runs: dict[int, Workdir] = dataclasses.field(default_factory=dict)  # The seeds that finished.
    requested: Settings | None = None  # For the first of those.

    @property
    def config(self) -> Settings:
        """What the user asked for, with each "auto" as the run settled it. The workdir's own word is not taken."""
        assert self.requested
        return next(iter(self.runs.values())).resume(self.requested)

    def segmenter(self) -> Segmenter:
        saved = SavedModel.load(next(iter(self.runs.values())).path)
        return Segmenter(SavedModel(dataclasses.replace(saved.spec, settings=self.config), saved.variables))


def write(folder: files.PathLike, config: Settings, variants: Sequence[Variant], failures: Sequence[str]) -> None:
    """The first variant is the baseline."""
    place, baseline = files.absolute(folder), variants[0]
    finished = [variant for variant in variants if variant.runs]
    split = "test" if all(variant.config.score.test for variant in finished) else "validation"
    rows = sorted((_row(variant, baseline, split) for variant in finished), key=lambda row: -row["validation_dice"])
    files.write_csv(place / "summary.csv", list({column: None for row in rows for column in row}), rows)
    table = sweep_report.table(rows, split)
    files.write(place / "summary.md", sweep_report.markdown(table))
    files.write(place / "summary.tex", sweep_report.latex(table))
    curves = {
        variant.name: [[line["validation/dice"] for line in run.history()] for run in variant.runs.values()]
        for variant in finished
    }
    data = finished[0].config.data
    dataset = prepare.prepare(data, data.fingerprint)
    frames = np.unique(np.linspace(0, dataset.size("validation") - 1, _SHOWN_FRAMES).astype(int)).tolist()
    examples = {}
    for variant in finished:
        segmenter = variant.segmenter()
        examples[variant.name] = [
            frame_scores.example(segmenter, dataset.frame("validation", index)) for index in frames
        ]
    page = sweep_report.render(config, dataset.credit, rows, split, baseline.name, curves, examples, failures)
    files.write(place / "report.html", page)


def _row(variant: Variant, baseline: Variant, split: str) -> dict[str, Any]:
    def mean_and_spread(name: str, values: list[float]) -> dict[str, Any]:
        return {name: statistics.fmean(values), f"{name}_std": statistics.stdev(values) if len(values) > 1 else None}

    runs, config = variant.runs.values(), variant.config
    row: dict[str, Any] = {"variant": variant.name, "seeds": len(runs), "split": split}
    row |= mean_and_spread("validation_dice", [run.metrics("validation")["dice"] for run in runs])
    metrics = [run.metrics(split) for run in runs]
    for name in [name for name in metrics[0] if all(name in each for each in metrics)]:  # Releases add scores.
        row |= mean_and_spread(name, [each[name] for each in metrics])
    for scored in dict.fromkeys(("validation", split)):
        keys = (f"{scored}_gain{end}" for end in ("", "_low", "_high"))
        row |= zip(keys, _gain(variant, baseline, scored), strict=True)
    return row | variables.measure(build(config.model), config.data.image_size)


def _gain(variant: Variant, baseline: Variant, split: str) -> tuple[float | None, ...]:
    """Nothing for the baseline itself, or where the two share no seed or score other images."""
    seeds = sorted(variant.runs.keys() & baseline.runs.keys())
    ours, theirs = ([_pixel_counts(each.runs[seed], split) for seed in seeds] for each in (variant, baseline))
    if variant is baseline or not seeds or ours[0].keys() != theirs[0].keys():
        return None, None, None
    return paired_difference(*(np.array([list(run.values()) for run in runs]) for runs in (ours, theirs)))


def _pixel_counts(run: Workdir, split: str) -> Mapping[str, list[int]]:
    rows = csv.DictReader(io.StringIO((run.scores(split) / "per_image.csv").read_bytes().decode("utf-8-sig")))
    return {row["image"]: [int(row[k]) for k in ("true_positive", "false_positive", "false_negative")] for row in rows}
