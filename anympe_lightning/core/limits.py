"""Sizes past which input is refused before anything is allocated for it."""

from anympe_lightning.core.errors import InputError

MODEL_FILE_BYTES = 2**30
VARIABLES = 1_000_000
STATES = 32_767  # rows are held as int16
TOTAL_STATES = 2**24
TABLE_ENTRIES = 2**27
CIRCUIT_DEPTH = 100_000
COLUMNS = 10_000  # of a table to learn from, which takes memory for each pair of them
LABELS = 1024  # of such a column


def require_at_most(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise InputError(f"{found:,} {what} is past the limit of {limit:,}")
