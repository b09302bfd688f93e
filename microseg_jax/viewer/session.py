"""The loop of looking, correcting and retraining, with no window. Its owner calls `poll` every now and then."""

import contextlib
import os
from pathlib import Path

from microseg_jax.inference.saved_model import BUNDLED
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.support.layout import CORRECTIONS
from microseg_jax.viewer.images import Entry, Image, Images
from microseg_jax.viewer.order import Order
from microseg_jax.viewer.predicting import Finding, Predicting
from microseg_jax.viewer.retraining import Round
from microseg_jax.viewer.sheet import Sheet
from microseg_jax.viewer.store import Store


class Session:
    image: Image  # The one that is shown, and its objects.
    sheet: Sheet

    def __init__(
        self,
        path: Path,
        out: Path | None = None,
        model: files.PathLike | None = None,
        channel: int | None = None,
        trust_code: bool = False,
    ) -> None:
        """Without `model`, it goes on with the last one that was trained here, or else with the bundled one."""
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Predicting and training share a GPU.
        path = Path(os.path.abspath(path.expanduser()))
        self._images, self._trust_code = Images(path), trust_code
        self.order = Order(map(Entry, self._images.paths))
        self.round: Round | None = None
        self.problems: dict[Entry, str] = {}
        self.store = Store(out.expanduser().absolute() if out else self._images.root / CORRECTIONS)
        with contextlib.ExitStack() as undoing:
            undoing.callback(self.store.close)
            segmenter = Segmenter.load(model or self.store.last_model(), trust_code)
            self._images.channel = self.store.settle_channel(channel, segmenter.channel)
            self._use(segmenter)
            if not self.show_first():
                raise UserError(next(iter(self.problems.values())))
            undoing.pop_all()

    @property
    def is_predicted(self) -> bool:
        """Whether the present model has been through all images."""
        return self._predicting.is_done

    @property
    def awaits_prediction(self) -> bool:
        return self.sheet.about.model != self._predicting.model and self.image.entry not in self.problems

    def show(self, entry: Entry) -> None:
        image = self._images.read(entry)
        self.image, self.sheet = image, self.store.load(image.sheet_name, image.about)
        self.order.mark_shown(entry)

    def show_first(self) -> bool:
        """Starts a new pass, at the least certain image."""
        self.order.forget_shown()
        return self._show_any(self.order.entries())

    def step(self, by: int) -> bool:
        """To the next image for 1, and the previous for -1. False if there is none."""
        entries = self.order.entries()[::by]
        return self._show_any(entries[entries.index(self.image.entry) + 1 :])

    def correct(self, sheet: Sheet) -> None:
        """Saves the user's change to the image that is shown."""
        self.store.keep_channel(self._images.channel)
        self._save(self.image, sheet)

    def train(self) -> None:
        start = BUNDLED if self.segmenter.name == BUNDLED else self.segmenter.saved.folder
        flags = [f"--start-from={start}"]
        if self._images.channel:
            flags.append(f"--channel={self._images.channel.number}")
        if self._trust_code:
            flags.append("--trust-code")
        self.round = self.round or Round(self.store, flags)

    def stop(self) -> None:
        if self.round:
            self.round.stop()
        self.round = None

    def poll(self) -> None:
        """Takes in what training and predicting have finished. `sheet` may then be a new one."""
        if self.round and not self.round.is_running:
            finished, self.round = self.round, None
            segmenter = Segmenter.load(finished.finish(), self._trust_code)
            self._predicting.close()
            self._use(segmenter)
            self.order.forget_shown()
            self.order.mark_shown(self.image.entry)
        for finding in self._predicting.collect():
            self._take(finding)
        if self.awaits_prediction or not self.round:  # Training gets the cores.
            self._predicting.go_on(self.image if self.awaits_prediction else None)

    def close(self) -> None:
        self.stop()
        self._predicting.close()
        self.store.close()

    def _use(self, segmenter: Segmenter) -> None:
        self.segmenter, self._predicting = segmenter, Predicting(segmenter, self._images, self.store)
        self.predicted: set[Entry] = set()

    def _show_any(self, entries: list[Entry]) -> bool:
        """The first that can be read."""
        for entry in entries:
            try:
                self.show(entry)
                return True
            except UserError as error:
                self.problems[entry] = str(error)
        return False

    def _take(self, finding: Finding) -> None:
        entry, about, image, prediction, problem = finding
        try:
            if about:
                self.order.rank(entry, about)
            elif image and prediction:
                old = self.sheet if entry == self.image.entry else self.store.load(image.sheet_name, image.about)
                self._save(image, old.renewed(prediction))
        except (UserError, OSError) as error:
            problem = str(error)
        if problem:
            self.problems[entry] = problem
        else:
            self.predicted.add(entry)

    def _save(self, image: Image, sheet: Sheet) -> None:
        self.store.save(image.sheet_name, sheet, image.plane.pixels)
        self.order.rank(image.entry, sheet.about)
        if image.entry == self.image.entry:
            self.sheet = sheet
