"""A whole run: start or resume, train, score, report."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence

import jax
import numpy as np

from microseg_jax import config as configuration
from microseg_jax.datasets.frames import Dataset
from microseg_jax.evaluation import evaluate as evaluation
from microseg_jax.evaluation import score_files
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.reporting import run_report
from microseg_jax.settings import Settings
from microseg_jax.support import allocator, console, files
from microseg_jax.support.errors import UserError
from microseg_jax.tfds_builders import prepare
from microseg_jax.training import choices, first_weights, hosts, inputs, lock
from microseg_jax.training.checkpoints import Checkpoint, Checkpoints, Progress
from microseg_jax.training.devices import Devices
from microseg_jax.training.logs import Logs
from microseg_jax.training.loop import Loop, steps_per_epoch
from microseg_jax.training.step import Experiment
from microseg_jax.training.stopping import Stop
from microseg_jax.training.workdir import Workdir


def train(config: configuration.Source, workdir: files.PathLike, trust_code: bool = False) -> dict[str, float]:
    """Trains, or resumes what `workdir` holds. Returns the test scores or, with `score.test` off, validation's.

    Only the primary host touches the workdir.
    """
    requested = configuration.load(config, trust_code=trust_code)
    with allocator.keeping_freed_memory(), contextlib.ExitStack() as held:
        return _Run(Workdir(workdir), held).execute(requested)


class _Run:
    def __init__(self, workdir: Workdir, held: contextlib.ExitStack) -> None:
        self.workdir, self.held, self.stop = workdir, held, Stop()
        self.checkpoints = Checkpoints(workdir.path / "checkpoints")
        self.inherited: Sequence[str] = ()
        self._built: dict[int, Experiment] = {}

    def execute(self, requested: Settings) -> dict[str, float]:
        self._experiment(choices.for_machine(requested))  # A mistake in the config shows before any data is read.
        config, start, self.inherited = hosts.from_primary(lambda: self._open(requested))
        split = "test" if config.score.test else "validation"
        if start:
            dataset = prepare.prepare(config.data, config.data.fingerprint).without_held_out(self.inherited)
            self.held.enter_context(self.stop.listening())
            end = self._train(config, dataset, start)
            self._score(config, dataset, end, split)
        metrics = hosts.from_primary(lambda: self.workdir.metrics(split))
        if hosts.is_primary():
            console.say(f"{split.title()}: {score_files.headline(metrics)}. Open {self.workdir.report}")
        return metrics

    def _experiment(self, config: Settings) -> Experiment:
        """Traces the network again only if the input's size has changed."""
        size = config.data.image_size
        if size not in self._built:
            self._built[size] = Experiment.build(config, Devices(config.parallel))
        return dataclasses.replace(self._built[size], config=config)

    def _open(self, requested: Settings) -> tuple[Settings, Checkpoint | None, Sequence[str]]:
        """The settled config, what to start from unless all is done, and the images that the first weights had seen.

        Changes nothing until all checks pass.
        """
        fingerprint = prepare.fingerprint(self.workdir.resume(requested).data)
        self.held.enter_context(lock.exclusive(self.workdir.path))
        config = self.workdir.resume(requested)  # Again, now that no other run can change it.
        inputs.check_fingerprint(config, fingerprint)
        if self.workdir.is_finished(config):
            return config, None, ()
        dataset = prepare.prepare(config.data, fingerprint)
        inputs.check_dataset(dataset)
        config = choices.for_data(configuration.load(config, {"data.fingerprint": fingerprint}), dataset)
        experiment = self._experiment(config)
        experiment.devices.check_batch(config.train.batch_size, config.train.accumulate)

        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), experiment.variable_shapes)
        start = self.checkpoints.restore({"state": experiment.initial_state(blank), "best": blank})
        inherited: Sequence[str] = self.workdir.inherited()
        if start:
            console.say(f"Resuming from step {start.progress.step}.")
        elif (self.workdir.path / "model").exists():
            raise UserError(f"{self.workdir.path} has a model but no checkpoint to resume. Choose another --workdir.")
        else:
            saved = first_weights.saved_source(config)
            first, inherited = first_weights.make(experiment, saved), saved.spec.trained_on if saved else ()
            start = Checkpoint({"state": experiment.initial_state(first), "best": first}, Progress())
        begun = len(start.progress.history) + bool(start.progress.term_sums)
        if config.train.epochs < begun:
            raise UserError(f"{self.workdir.path} has reached epoch {begun}. Set train.epochs to that or more.")
        inputs.open_stores(config, inputs.without_seen(dataset, inherited))  # Decoded here, for all hosts to share.
        self.workdir.begin(config, inherited)
        return config, start, inherited

    def _train(self, config: Settings, dataset: Dataset, start: Checkpoint) -> Checkpoint:
        def save(checkpoint: Checkpoint) -> None:
            model = self._best_model(config, dataset, checkpoint)
            self.checkpoints.save(checkpoint, afterwards=lambda: model.save(self.workdir.path / "model"))

        stores = inputs.open_stores(config, dataset)
        with contextlib.ExitStack() as closing:
            closing.callback(self.checkpoints.wait)
            logs = closing.enter_context(contextlib.closing(Logs(self.workdir.path))) if hosts.is_primary() else None
            log = logs.update if logs else lambda history: None
            log(start.progress.history)
            if hosts.is_primary():
                console.say(
                    f"Training on {len(stores['train'])} images for {config.train.epochs} epochs of "
                    f"{steps_per_epoch(config.train, len(stores['train']))} steps, on {jax.device_count()} x "
                    f"{jax.devices()[0].device_kind}. The first step waits for compilation."
                )
            return Loop(self._experiment(config), stores, start, self.stop, save, log).run()

    def _score(self, config: Settings, dataset: Dataset, end: Checkpoint, shown: str) -> None:
        """Each host scores its share of the images."""
        segmenter = Segmenter(self._best_model(config, dataset, end))
        for split in dict.fromkeys(["validation"] * config.score.validation + [shown]):
            places = [(split, index) for index in range(jax.process_index(), dataset.size(split), jax.process_count())]
            scores = evaluation.score_frames(segmenter, dataset, places, config.score)
            ours = dict(itertools.takewhile(lambda _: self.stop.received is None, scores))
            shares = hosts.gather(ours if self.stop.received is None else None)
            if None in shares:
                raise self.stop.error(end.progress.step)
            scored = {place: score for share in shares if share for place, score in share.items()}
            if not scored:
                raise UserError(f"Every {split} frame is empty. Set score.empty_frames=True to score them.")
            if hosts.is_primary():
                metrics = score_files.write(self.workdir.scores(split), list(scored.values()))
        if hosts.is_primary():
            results = evaluation.split_results(segmenter, dataset, shown, scored, metrics)
            page = run_report.render(config, dataset.credit, results, **vars(end.progress))
            files.write(self.workdir.report, page)

    def _best_model(self, config: Settings, dataset: Dataset, checkpoint: Checkpoint) -> SavedModel:
        trained_on = sorted({*dataset.marks["train"].values(), *self.inherited})
        return SavedModel(ModelSpec(config, dataset.intensity, trained_on), checkpoint.arrays["best"])
