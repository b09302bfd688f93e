"""Keeps prepared data under a key made from its source, so that it is made once and is never stale."""

import shutil
from collections.abc import Callable
from pathlib import Path

import filelock
from etils import epath

from microseg_jax.support import files

_LISTING = "files.json"


def cached(key: str, make: Callable[[Path], None], place: str = "") -> Path:
    """The local folder for `key`, which `make` fills if no copy exists.

    `place` is a folder to use instead of the user's cache, or a bucket through which hosts share their copies.
    """
    bucket = epath.Path(place) / key if files.is_remote(place) else None
    root = Path(files.absolute(place)) if place and not bucket else files.cache_dir() / "data"
    folder, partial = root / key, root / f"{key}.partial"
    root.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(root / f"{key}.lock"):
        shared = bucket is not None and (bucket / _LISTING).exists()
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                if bucket and shared:
                    _copy(bucket, epath.Path(partial))
                else:
                    make(partial)
                    made = [path.relative_to(partial).as_posix() for path in partial.rglob("*") if path.is_file()]
                    files.write_json(partial / _LISTING, made)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        if bucket and not shared:
            _copy(epath.Path(folder), bucket)
    return folder


def _copy(source: epath.Path, target: epath.Path) -> None:
    """The listing goes last, and so marks a whole copy."""
    for name in [*files.read_json(source / _LISTING), _LISTING]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with (source / name).open("rb") as reader, (target / name).open("wb") as writer:
            shutil.copyfileobj(reader, writer)
