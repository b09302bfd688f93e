"""`microseg`: dispatches a command. Each imports what it needs, so that none waits for another's libraries."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from microseg_jax import allocator, arguments
from microseg_jax.errors import Stopped, UserError


def train(flags: Namespace) -> None:
    from microseg_jax import files
    from microseg_jax.training import run

    _connect(flags)
    stored = files.absolute(flags.workdir) / "config.json"
    run.train(_config(flags, str(stored) if stored.exists() else "default"), flags.workdir)


def sweep(flags: Namespace) -> None:
    from microseg_jax.training import sweeps

    _connect(flags)
    print(sweeps.sweep(_config(flags), flags.workdir))


@allocator.keeping_freed_memory(in_threads=True)
def evaluate(flags: Namespace) -> None:
    from microseg_jax.inference import evaluation

    evaluation.evaluate(flags.model, flags.out, flags.data or "", flags.split, flags.foreground)


def score(flags: Namespace) -> None:
    from microseg_jax.inference import scoring

    scoring.score(flags.pred, flags.truth, flags.out, flags.foreground, flags.only_predicted)


@allocator.keeping_freed_memory(in_threads=True)
def predict(flags: Namespace) -> None:
    from microseg_jax.inference import prediction, segmenter

    options = {name: getattr(flags, name) for name in ("threshold", "min_area", "split_touching", "flips")}
    request = prediction.Request(flags.save or (), flags.channel, flags.pixel_size)
    paths = flags.paths + [prediction.SAMPLE] * flags.sample
    prediction.predict(paths, flags.out, segmenter.Segmenter.load(flags.model, **options), request)


def check(flags: Namespace) -> None:
    from microseg_jax.data import check, survey

    found, splits = check.check_folder(flags.data, flags.foreground, flags.channel, group=flags.group)
    print(json.dumps(check.as_json(found, splits), indent=1) if flags.json else "\n".join(found.notes))
    survey.raise_problems(found.problems)


def info(flags: Namespace) -> None:
    from microseg_jax.models import build, variables
    from microseg_jax.training import choices

    config = choices.for_machine(_config(flags))
    side = config["data"]["image_size"]
    size = variables.measure(build(config["model"]), side)
    text = f"{size['parameters'] / 1e6:.2f} M parameters, {size['gmacs']:.2f} GMAC at {side}x{side}"
    print(json.dumps(size) if flags.json else text)


def _config(flags: Namespace, fallback: str = "default") -> dict[str, Any]:
    from microseg_jax import config

    overrides = {key: config.parse_value(text) for key, text in flags.overrides.items()}
    for flag, key in (("data", "path"), ("foreground", "foreground"), ("channel", "channel"), ("group", "group")):
        if getattr(flags, flag, None) not in (None, ""):
            overrides[f"data.{key}"] = getattr(flags, flag)
    settings = flags.config or fallback
    if source := getattr(flags, "start_from", None):
        from microseg_jax.inference.saved_model import starting_model

        settings = config.load(settings) | {"model": starting_model(source).config["model"] | {"pretrained": source}}
    return config.load(settings, overrides)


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
