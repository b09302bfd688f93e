"""metrics.jsonl and TensorBoard. Both restart from the checkpoint's history, so no line appears twice."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from etils import epath
from tensorboardX import SummaryWriter

from microseg_jax.support import files


class Logs:
    def __init__(self, workdir: epath.Path) -> None:
        self._lines, self._board = workdir / "metrics.jsonl", workdir / "tensorboard"
        for stale in self._board.glob("events.out.tfevents.*"):
            stale.unlink()
        # A bucket cannot append, so events gather on the local disk and are uploaded whole.
        self._staging = tempfile.TemporaryDirectory() if files.is_remote(workdir) else None
        self._writer = SummaryWriter(self._staging.name if self._staging else str(self._board), flush_secs=5)
        self._logged = 0

    def update(self, history: Sequence[Mapping[str, float]]) -> None:
        files.write(self._lines, "".join(json.dumps(line) + "\n" for line in history))
        for line in history[self._logged :]:
            for key in line.keys() - {"step"}:
                self._writer.add_scalar(key, line[key], line["step"])
        self._logged = len(history)
        self._upload()

    def close(self) -> None:
        self._writer.close()
        self._upload()
        if self._staging:
            self._staging.cleanup()

    def _upload(self) -> None:
        for path in Path(self._staging.name).iterdir() if self._staging else ():
            files.write(self._board / path.name, path.read_bytes())
