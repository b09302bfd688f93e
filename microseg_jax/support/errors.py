"""The exceptions that the command line prints without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the file or key, the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """A run has saved its work and left, because a signal asked it to."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def unknown(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """The error for a mistyped name, with the nearest right one."""
    choices = sorted(choices)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return UserError(f"Unknown {kind} '{name}'. Did you mean '{nearest[0]}'?")
    return UserError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices) or 'nothing, it has none'}.")
