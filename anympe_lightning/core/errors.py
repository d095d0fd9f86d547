"""The errors that a user can mend; the command line prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, setting or argument is malformed, or asks for something that cannot be done.

    Its one argument is the message, which says where the fault is and what was expected.

    Example:
        >>> from anympe_lightning import InputError, load_model
        >>> try:
        ...     load_model("model.txt")
        ... except InputError as error:
        ...     print(error)
        model.txt: expected a model file whose name ends in .json, .uai, .lg, .bif, .safetensors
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
