"""A whole run: start or resume, train, settle, score, report."""

import contextlib
import dataclasses

import jax

from microseg_jax import config as configuration
from microseg_jax.datasets.frames import Dataset
from microseg_jax.evaluation import frame_scores, score_files
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.reporting import run_report
from microseg_jax.support import allocator, console, files
from microseg_jax.support.errors import UserError
from microseg_jax.training import choices, hosts, inputs, opening
from microseg_jax.training.checkpoints import Checkpoint, Progress
from microseg_jax.training.logs import Logs
from microseg_jax.training.loop import Loop, steps_per_epoch
from microseg_jax.training.step import Experiment
from microseg_jax.training.stopping import Stop
from microseg_jax.training.validation import Abandoned, Validation, shared_out
from microseg_jax.training.workdir import Workdir


def train(config: configuration.Source, workdir: files.PathLike, trust_code: bool = False) -> dict[str, float]:
    """Trains a model, or resumes the run that `workdir` holds, and then scores it.

    Args:
        config: a shipped config's name, a file, or what `load_config` returns.
        workdir: the folder or gs:// path for the checkpoints, the model and the report. Only host 0 touches it.
        trust_code: let a config.json import the code that it names.

    Returns:
        The test scores or, with `score.test` off, validation's, as in metrics.json.

    Example:
        >>> import microseg_jax as ms
        >>> ms.train("demo", "runs/demo")["dice"]  # doctest: +SKIP
    """
    requested, place = configuration.load(config, trust_code=trust_code), Workdir(workdir)
    build = opening.experiment_builder()
    build(choices.for_machine(requested), 0)  # A mistake in the config shows before any data is read.
    with allocator.keeping_freed_memory(), contextlib.ExitStack() as held:
        plan = hosts.from_primary(lambda: opening.open_run(place, requested, build, held, trust_code))
        if plan:
            stop = Stop()
            held.enter_context(stop.listening())
            _carry_out(plan, build(plan.spec.settings, len(plan.spec.class_names)), place, stop)
        split = requested.score.shown_split
        metrics = hosts.from_primary(lambda: place.metrics(split))
    if hosts.is_primary():
        console.say(f"{split.title()}: {score_files.headline(metrics)}. Open {place.report}")
    return metrics


def _carry_out(plan: opening.Plan, experiment: Experiment, workdir: Workdir, stop: Stop) -> None:
    dataset = inputs.reopen(plan.spec, plan.inherited)
    validation = Validation(dataset, SavedModel(plan.spec, plan.start.arrays["best"]), stop)
    end = _train(plan, experiment, dataset, validation, workdir, stop)
    model = SavedModel(plan.spec, end.arrays["best"])
    try:
        if plan.spec.settings.score.settle:
            model = dataclasses.replace(model, spec=validation.settled(model.variables))
            hosts.from_primary(lambda: _save_settled(model, workdir))
        _score(model, dataset, end.progress, workdir, stop)
    except Abandoned:
        raise stop.error(end.progress.step) from None


def _train(
    plan: opening.Plan, experiment: Experiment, dataset: Dataset, validation: Validation, workdir: Workdir, stop: Stop
) -> Checkpoint:
    def save(checkpoint: Checkpoint) -> None:
        model = SavedModel(plan.spec, checkpoint.arrays["best"])
        workdir.checkpoints.save(checkpoint, afterwards=lambda: model.save(workdir.model))

    store, settings = inputs.open_store(plan.spec.settings, dataset), plan.spec.settings.train
    with contextlib.ExitStack() as closing:
        closing.callback(workdir.checkpoints.wait)
        logs = closing.enter_context(contextlib.closing(Logs(workdir.path))) if hosts.is_primary() else None
        if logs:
            logs.update(plan.start.progress.history)
            console.say(
                f"Training on {len(store)} images for {settings.epochs} epochs of "
                f"{steps_per_epoch(settings, len(store))} steps, on {jax.device_count()} x "
                f"{jax.devices()[0].device_kind}. The first step waits for compilation."
            )
        log = logs.update if logs else lambda history: None
        return Loop(experiment, store, validation, plan.start, stop, save, log).run()


def _save_settled(model: SavedModel, workdir: Workdir) -> None:
    model.save(workdir.model)
    spec = model.spec
    console.say(f"Settled on validation: threshold {spec.threshold}, smallest object {spec.min_area} pixels.")


def _score(model: SavedModel, dataset: Dataset, progress: Progress, workdir: Workdir, stop: Stop) -> None:
    """Each host scores its share of the images."""
    segmenter, settings = Segmenter(model), model.spec.settings
    shown = settings.score.shown_split
    for split in dict.fromkeys(["validation", shown] if settings.score.validation else [shown]):
        ours = range(jax.process_index(), dataset.size(split), jax.process_count())

        def score(index: int, split: str = split) -> frame_scores.Scored | None:
            return frame_scores.score_frame(segmenter, dataset, (split, index), settings.score)

        scored = [each for each in shared_out(score, ours, stop, f"Scoring {split}") if each]
        if not scored:
            raise UserError(f"Every {split} frame is empty. Set score.empty_frames=True to score them.")
        if hosts.is_primary():
            scores = [each.score for each in scored]
            metrics = score_files.write(workdir.scores(split), scores, model.spec.class_names, flag="--workdir")
    if hosts.is_primary():
        results = frame_scores.split_results(segmenter, dataset, shown, scored, metrics)
        page = run_report.render(settings, dataset.credit, results, **vars(progress))
        score_files.write_report(workdir.path, page, flag="--workdir")
