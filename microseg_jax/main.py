"""`microseg`: dispatches a command. Each imports what it needs, so that none waits for another's libraries."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

from microseg_jax import arguments
from microseg_jax.support import allocator
from microseg_jax.support.errors import Stopped, UserError

_SEGMENTING = ("threshold", "min_area", "split_touching", "flips")


def train(flags: Namespace) -> None:
    from microseg_jax import command_config
    from microseg_jax.training import run

    _connect(flags)
    run.train(command_config.for_training(flags), flags.workdir, flags.trust_code)


def sweep(flags: Namespace) -> None:
    from microseg_jax import command_config
    from microseg_jax.training import sweeps

    _connect(flags)
    print(sweeps.sweep(command_config.named(flags), flags.workdir, flags.trust_code))


@allocator.keeping_freed_memory(in_threads=True)
def evaluate(flags: Namespace) -> None:
    from microseg_jax.evaluation import evaluate

    names = "images", "masks", "unlabelled", "channel", "group", "trust_code", *_SEGMENTING
    options = {name: getattr(flags, name) for name in names}
    evaluate.evaluate(flags.model, flags.out, flags.data, flags.split, flags.foreground, **options)


def score(flags: Namespace) -> None:
    from microseg_jax.evaluation import scoring

    scoring.score(
        flags.pred,
        flags.truth,
        flags.out,
        flags.foreground,
        flags.only_predicted,
        flags.unlabelled,
        flags.pred_foreground,
    )


@allocator.keeping_freed_memory(in_threads=True)
def predict(flags: Namespace) -> None:
    from microseg_jax.inference import prediction
    from microseg_jax.inference.segmenter import Segmenter

    segmenter = Segmenter.load(flags.model, flags.trust_code, **{name: getattr(flags, name) for name in _SEGMENTING})
    request = prediction.Request(flags.save or (), flags.channel, flags.pixel_size)
    paths = [*flags.paths, prediction.SAMPLE] if flags.sample else flags.paths
    prediction.predict(paths, flags.out, segmenter, request)


def check(flags: Namespace) -> None:
    from microseg_jax import command_config
    from microseg_jax.datasets import check

    check.report(command_config.data(flags), flags.json)


def info(flags: Namespace) -> None:
    from microseg_jax import command_config
    from microseg_jax.models import build, variables
    from microseg_jax.training import choices

    settings = choices.for_machine(command_config.named(flags))
    side = settings.data.image_size
    size = variables.measure(build(settings.model), side)
    text = f"{size['parameters'] / 1e6:.2f} M parameters, {size['gmacs']:.2f} GMAC at {side}x{side}"
    print(json.dumps(size) if flags.json else text)


def _connect(flags: Namespace) -> None:
    from microseg_jax.training import hosts

    place = flags.coordinator, flags.num_processes, flags.process_id
    if flags.distributed or place != (None, None, None):
        hosts.connect(*place)


def main(argv: Sequence[str] | None = None) -> None:
    flags = arguments.parse(argv)
    commands = {command.__name__: command for command in (train, sweep, evaluate, score, predict, check, info)}
    try:
        commands[flags.command](flags)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space, then rerun.")
    except ModuleNotFoundError as error:
        if error.name not in ("array_record", "grain", "tensorflow_datasets"):
            raise
        sys.exit(f"Error: `{flags.command}` needs {error.name}, on Linux or an Apple-silicon Mac. On Windows, use WSL.")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Interrupted.", file=sys.stderr)
        sys.exit(128 + (stop.signal_number if isinstance(stop, Stopped) else 2))


if __name__ == "__main__":
    main()
