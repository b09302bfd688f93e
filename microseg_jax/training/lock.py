"""Keeps a second run out of a live workdir, without a killed run keeping anyone out."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from microseg_jax.support import console, files
from microseg_jax.support.errors import UserError

HEARTBEAT_SECONDS = 10.0


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with _heartbeat(folder / ".lock") if files.is_remote(folder) else _file_lock(folder / ".lock"):
        yield


def _in_use(lock: epath.Path) -> UserError:
    return UserError(f"Another run is using {lock.parent}. Wait for it, stop it, or choose another --workdir.")


def _file_lock(path: epath.Path) -> contextlib.AbstractContextManager[object]:
    """The operating system lets go of it when the process ends."""
    try:
        return filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(path) from None


@contextlib.contextmanager
def _heartbeat(path: epath.Path) -> Iterator[None]:
    """A bucket has no locks, so a live run keeps rewriting a file, and a newcomer watches whether it changes."""
    if path.exists():
        console.say(f"Checking whether the last run in {path.parent} is still alive.")
        before = path.read_text()
        time.sleep(3 * HEARTBEAT_SECONDS)
        if path.exists() and path.read_text() != before:
            raise _in_use(path)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                path.write_text(uuid.uuid4().hex)

    path.write_text(uuid.uuid4().hex)
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield
    finally:
        done.set()
        beating.join()
        path.unlink(missing_ok=True)
