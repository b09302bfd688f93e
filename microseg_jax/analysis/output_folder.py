"""The folder that `predict` writes: which name each input gets, and a record of what is done."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from microseg_jax.support import files
from microseg_jax.support.errors import UserError

RECORDS = ".microseg"
PRODUCTS = ("masks", "overlays", "probability", "uncertainty", "labels", "rois")
_TABLES = ("objects.csv", "images.csv", "report.html")


@dataclasses.dataclass(frozen=True)
class Input:
    path: Path
    relative: PurePosixPath  # Under the folder that the user named.


@dataclasses.dataclass
class Record:
    """Written after all of an input's files, so it marks that input as done."""

    name: str  # Of its results, with no ending.
    source: str
    content: str
    settings: str
    files: list[str] = dataclasses.field(default_factory=list)
    images: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    objects: list[dict[str, Any]] = dataclasses.field(default_factory=list)


def is_output(folder: Path) -> bool:
    return (folder / RECORDS).is_dir()


def is_product(folder: Path) -> bool:
    return folder.name in PRODUCTS and is_output(folder.parent)


def current_predictions(folder: Path) -> dict[Path, Path]:
    """Each current result's mask path, and the file that best holds its objects."""
    paths = sorted((folder / RECORDS / "done").rglob("[!.]*.json"), key=lambda path: path.stat().st_mtime_ns)
    records = [Record(**files.read_json(path)) for path in paths]
    found = {}
    for record in records:
        if record.settings == records[-1].settings and Path(record.source).exists():
            for row in record.images:
                labels = f"labels/{row['mask'].removeprefix('masks/').removesuffix('.png')}.tif"
                found[folder / row["mask"]] = folder / (labels if labels in record.files else row["mask"])
    return dict(sorted(found.items()))


class OutputFolder:
    def __init__(self, root: Path, inputs: Sequence[Input]) -> None:
        self.root = root
        places = [(root / name).resolve() for name in PRODUCTS]
        if inside := [item.path for item in inputs if any(item.path.resolve().is_relative_to(p) for p in places)]:
            raise UserError(f"The input {inside[0]} lies where results would be written. Choose another --out.")
        taken = [
            root / name for name in (*PRODUCTS, *_TABLES) if (root / name).is_file() or any(root.glob(f"{name}/*"))
        ]
        if taken and not is_output(root):
            raise UserError(f"{taken[0]} exists and was not made by `predict`. Choose another --out.")
        (root / RECORDS).mkdir(parents=True, exist_ok=True)

    def records(self) -> Iterator[Record]:
        for path in sorted((self.root / RECORDS / "done").rglob("*.json"), key=lambda path: path.with_suffix("")):
            yield Record(**files.read_json(path))

    def record(self, name: str) -> Record | None:
        path = self._record_path(name)
        return Record(**files.read_json(path)) if path.exists() else None

    def commit(self, record: Record) -> None:
        files.write_json(self._record_path(record.name), vars(record))

    def discard(self, record: Record) -> None:
        for path in (self._record_path(record.name), *(self.root / name for name in record.files)):
            path.unlink(missing_ok=True)

    def names(self, inputs: Sequence[Input]) -> dict[Input, str]:
        """The shortest names that collide neither with each other nor with earlier results, even ignoring case."""
        earlier = {record.name: (record.source, record.content) for record in self.records()}
        by_source = {source: name for name, (source, _) in earlier.items()}
        moved: dict[str, list[str]] = collections.defaultdict(list)
        for name, (source, content) in earlier.items():
            moved[content] += [] if Path(source).exists() else [name]
        names = {item: by_source[str(item.path)] for item in inputs if str(item.path) in by_source}
        for item in [item for item in inputs if item not in names] if any(moved.values()) else []:
            known = moved[files.file_digest(item.path)]
            if name := next((name for name in _candidates(item) if name in known), ""):
                names[item] = name
                known.remove(name)

        # A stack's planes go into a folder of its name, where frames exported from it may already lie.
        paths = [*map(PurePosixPath, earlier), *(item.relative for item in inputs)]
        taken = {str(path.parent).casefold() for path in paths if re.fullmatch(r"([stzp]\d{3,}_?)+", path.stem)}
        for name, (source, _) in earlier.items():
            taken |= _claims(name, source)
        waiting = {item: _candidates(item) for item in inputs if item not in names}
        while waiting:
            wishes = {item: next(candidates) for item, candidates in waiting.items()}
            counts = collections.Counter(name.casefold() for name in wishes.values())
            for item, name in wishes.items():
                if counts[name.casefold()] == 1 and not _claims(name, item.path) & taken:
                    names[item] = name
                    taken |= _claims(name, item.path)
                    del waiting[item]
        return names

    def _record_path(self, name: str) -> Path:
        return self.root / RECORDS / "done" / f"{name}.json"


def table_name(name: str, source: files.PathLike) -> str:
    """An input's name in the tables. With its extension, a spreadsheet takes it for neither a number nor a date."""
    ending = Path(source).suffix
    return name.removesuffix(ending) + ending


def _claims(name: str, source: files.PathLike) -> set[str]:
    return {name.casefold(), table_name(name, source).casefold()}


def _candidates(item: Input) -> Iterator[str]:
    """The stem, then with its extension, then under its own folder, and at last with a mark of its whole path."""
    parents = item.path.parts[1 : -len(item.relative.parts)]
    for folder in ("", *parents[-1:], "/".join(parents[-2:])):
        yield str(folder / item.relative.with_suffix(""))
        yield str(folder / item.relative)
    yield f"{item.relative}-{files.digest(str(item.path))}"
