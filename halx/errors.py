"""The exception that invalid input raises, and helpers for error and warning messages."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class HalxError(ValueError):
    """Input that halx cannot use. The message names the file, the cause and the remedy."""


def format_suggestions(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence, to append to an error, with up to three of `valid_names` that resemble `name`.

    The sentence starts with a space. It is empty if no name is similar.
    """
    name_by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = get_close_matches(name.casefold(), name_by_casefold, n=3, cutoff=0.5)
    if not matches:
        return ""
    quoted_names = ", ".join(f'"{name_by_casefold[match]}"' for match in matches)
    return f" Closest: {quoted_names}."


def raise_if_problems(problems: Iterable[str]) -> None:
    """Raise one HalxError with a line for each distinct message in `problems`, unless there are none."""
    if lines := list(dict.fromkeys(problems)):
        raise HalxError("\n".join(lines))


def log_warning(message: str) -> None:
    """Log `message` for the user, without stopping the run."""
    logging.getLogger("halx.note").warning("%s", message)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """On a HalxError or an OSError, print its message without a traceback, and exit with status 1."""
    try:
        yield
    except (HalxError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
