"""`train`: start or resume a run, or one for each fold, and tell how it ended."""

import contextlib

from microseg_jax import config as configuration
from microseg_jax.evaluation import score_files
from microseg_jax.support import allocator, console, files
from microseg_jax.training import choices, failures, folds, hosts, opening, single
from microseg_jax.training.experiments import Experiments
from microseg_jax.training.workdir import Workdir, cross_validates


def train(config: configuration.Source, workdir: files.PathLike, trust_code: bool = False) -> dict[str, float]:
    """Trains a model, or resumes the run that `workdir` holds, and then scores it.

    With `data.folds`, it trains a model for each fold, and pools their scores.

    Args:
        config: a shipped config's name, a file, or what `load_config` returns.
        workdir: the folder or gs:// path for the checkpoints, the model and the report. Only host 0 touches it.
        trust_code: let a config.json import the code that it names.

    Returns:
        The test scores or, with `score.test` off, validation's, as in metrics.json.

    Example:
        >>> import microseg_jax as ms
        >>> config = ms.load_config("demo")
        >>> config.model.update(name="unet", encoder="", width=8, levels=2)
        >>> config.train.epochs = 3
        >>> ms.train(config, "runs/small")["dice"] > 0.5
        True
    """
    with failures.shared(), allocator.keeping_freed_memory(), contextlib.ExitStack() as held:
        requested, place = configuration.load(config, trust_code=trust_code), Workdir(workdir)
        hosts.keep_compilation_cache_if_shared()
        experiments = Experiments()
        experiments.build(choices.for_checking(requested))  # A mistake in the config shows before any data is read.
        if cross_validates(requested):
            folds.cross_validate(place, requested, experiments, held, trust_code)
        elif run := opening.open_run(place, requested, experiments, held, trust_code):
            single.carry_out(run)
        split = requested.score.shown_split
        metrics = hosts.from_primary(lambda: place.metrics(split))
    if hosts.is_primary():
        console.say(f"{split.title()}: {score_files.headline(metrics)}. Open {place.report}")
    return metrics
