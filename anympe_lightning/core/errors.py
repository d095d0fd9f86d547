"""The errors that a user can mend; the command line prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument is malformed, or asks for something that cannot be done.

    Its one argument is the message, which says where the fault is and what was expected.

    Example:
        >>> from anympe_lightning import InputError, load_model
        >>> try:
        ...     load_model("model.txt")
        ... except InputError as error:
        ...     print(error)  # doctest: +ELLIPSIS
        model.txt: expected a model file whose name ends in .json, .uai, .lg, .bif, ...
    """


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any `InputError` raised inside with the file or place that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for an "expected ..." message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f", ... ({len(texts)} in all)" if len(texts) > most else "")


def hint(text: str, choices: Iterable[str]) -> str:
    """The nearest of the choices, as the end of a message; empty if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(text.strip().casefold()[:80], folded, 1)
    return f" (did you mean {folded[near[0]]!r}?)" if near else ""
