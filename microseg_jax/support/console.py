"""What the program tells its user while it works. All of it goes to standard error."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar with the time left. In a log file, where it cannot redraw, it appears twice a minute."""
    is_watched = sys.stderr.isatty() or os.environ.get("TTY_INTERACTIVE") == "1"  # The viewer sets it.
    interval, delay = (0.2, 0.5) if is_watched else (30, 30)
    return tqdm(items, description, leave=False, mininterval=interval, maxinterval=30, delay=delay, **options)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def some(names: Sequence[Any], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest
