"""What `learn` and `impute` share: the flags on reading a table, and printing one."""

from argparse import Namespace
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from anympe_lightning.formats.tables.column_kinds import Rules


def rules_of(arguments: Namespace) -> Rules:
    kinds = dict(arguments.column)
    return Rules.of(arguments.id_column, kinds, arguments.exact_labels, arguments.unknown)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: list[int]) -> None:
    """Cells are shown as text, whatever they hold. In a log, no line is wrapped."""
    table, console = Table(box=None, pad_edge=False), Console()
    for place, name in enumerate(header):
        table.add_column(name, justify="right" if place in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text("".join(filter(str.isprintable, cell))) for cell in row))
    (console if console.is_terminal else Console(width=400)).print(table)
