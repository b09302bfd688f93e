"""Orbax checkpoints. Each holds the latest state and the best weights so far; the last two are kept."""

import dataclasses
import re
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from microseg_jax.inference.saved_model import check_format
from microseg_jax.support import console, files
from microseg_jax.support.errors import UserError

FORMAT_VERSION = 2
_SAVED_OR_KILLED = r"\d+(\.orbax-checkpoint-tmp.*)?"  # Not a user's copy, such as 63.backup.


@dataclasses.dataclass
class Progress:
    step: int = 0  # Also the position in the data, since a batch depends only on its step.
    term_sums: dict[str, float] = dataclasses.field(default_factory=dict)  # Over the epoch so far.
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)  # The lines of metrics.jsonl.
    best_epoch: int = 0
    seconds: float = 0.0
    # Frame, row and column: those that this round's crops follow, and those found in it so far.
    false_alarms: list[list[int]] = dataclasses.field(default_factory=list)
    new_false_alarms: list[list[int]] = dataclasses.field(default_factory=list)

    @property
    def number(self) -> int:
        """Names the checkpoint. An epoch's validation counts too, since a run may be saved before it and after."""
        return self.step + len(self.history)


@dataclasses.dataclass
class Checkpoint:
    arrays: dict[str, Any]  # "state" and "best", on the host.
    progress: Progress


class Checkpoints:
    """Used by the primary host alone: the state is replicated, so it has all of it."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def save(self, checkpoint: Checkpoint, afterwards: Callable[[], None]) -> None:
        """Returns at once, and writes in the background."""
        self.wait()
        self._saving = self._writer.submit(self._write, checkpoint, afterwards)

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving and (error := saving.exception()):
            cause = str(error).partition(" [")[0]
            raise UserError(
                f"Cannot save in {self.folder.parent}: {cause}. The last checkpoint is whole. "
                "Free some space or mend the permissions, and rerun the command."
            ) from error

    def restore(self, like: dict[str, Any]) -> Checkpoint | None:
        """The newest checkpoint that is whole."""
        damaged: list[epath.Path] = []
        for path in reversed(self._saved()):
            try:
                checkpoint = self._read(path, like)
            except UserError:
                raise
            except Exception as error:  # Orbax and TensorStore fail in many ways.
                console.say(f"The checkpoint {path} is damaged ({str(error).partition(' [')[0][:120]}).")
                damaged.append(path)
                continue
            if damaged:
                console.say(f"Falling back to the checkpoint before it, from step {checkpoint.progress.step}.")
            for broken in damaged:
                broken.rmtree()
            return checkpoint
        if damaged:
            raise UserError(f"No checkpoint in {self.folder} can be read. Restore one, or use another --workdir.")
        return None

    def _saved(self) -> list[epath.Path]:
        paths = self.folder.iterdir() if self.folder.exists() else ()
        numbered = [path for path in paths if path.name.isdecimal()]
        if files.is_remote(self.folder):  # A bucket cannot rename a finished save into place, so Orbax marks it.
            numbered = [path for path in numbered if (path / "commit_success.txt").exists()]
        return sorted(numbered, key=lambda path: int(path.name))

    def _write(self, checkpoint: Checkpoint, afterwards: Callable[[], None]) -> None:
        path, progress = self.folder / str(checkpoint.progress.number), vars(checkpoint.progress)
        if path not in self._saved():
            self.folder.mkdir(parents=True, exist_ok=True)
            description = {
                "format_version": FORMAT_VERSION,
                "checksum": _checksum(progress, checkpoint.arrays),
                "progress": progress,
            }
            _checkpointer().save(path, checkpoint.arrays, force=True, custom_metadata=description)
        kept = self._saved()[-2:]
        for other in self.folder.iterdir():
            if other not in kept and re.fullmatch(_SAVED_OR_KILLED, other.name):
                other.rmtree()
        afterwards()

    def _read(self, path: epath.Path, like: dict[str, Any]) -> Checkpoint:
        description = _checkpointer().metadata(path).custom_metadata
        check_format(path, description["format_version"], FORMAT_VERSION)
        checkpoint = Checkpoint(_checkpointer().restore(path, like), Progress(**description["progress"]))
        if _checksum(description["progress"], checkpoint.arrays) != description["checksum"]:
            raise ValueError("its checksum is wrong")
        return checkpoint


def _checkpointer() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(progress: dict[str, Any], arrays: dict[str, Any]) -> int:
    checksum = zlib.crc32(files.digest(progress).encode())
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
