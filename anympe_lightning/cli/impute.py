"""`impute`: fill the holes of a table."""

import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np

from anympe_lightning.cli.tables import rules_of
from anympe_lightning.core.errors import InputError, listing
from anympe_lightning.core.files import format_suffix, require_writable
from anympe_lightning.core.filled import Filled
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.formats.model_files import require_model_name
from anympe_lightning.formats.tables.column_kinds import KEEP, LABEL, NUMBER, Column, read_columns
from anympe_lightning.formats.tables.filled_files import require_table_output, write_filled
from anympe_lightning.formats.tables.sheets import open_sheet
from anympe_lightning.formats.tables.terminal import print_table
from anympe_lightning.imputation import check
from anympe_lightning.imputation.filler import Filler
from anympe_lightning.imputation.saving import load_filler, save_filler
from anympe_lightning.imputation.tables import Holey, later_table, learned_table


def impute(arguments: Namespace) -> None:
    _check_arguments(arguments)
    filler = load_filler(arguments.model) if arguments.model else None
    table, columns = _read(arguments, filler)
    _show_columns(table, columns)
    if arguments.check:
        _check(arguments, table, filler)
    if filler is None and (arguments.output or arguments.save_model):
        filler = Filler.learn(table.cells, table.variables, arguments.seed, show_progress=True)
    if filler and arguments.save_model:
        save_filler(filler, arguments.save_model)
        near = filler.neighbours
        rows = f", which holds {len(near.rows):,} of the table's rows" if near else ""
        print(f"wrote {arguments.save_model}{rows}")
    if filler and arguments.output:
        options = arguments.fill, arguments.confidence, arguments.seed
        filled = filler.fill(table.cells, *options, show_progress=True)
        filled.variables = table.variables
        write_filled(arguments.table, arguments.output, table.sheet, filled, table.positions)
        _summarise(arguments.output, table, filled)


def _check_arguments(arguments: Namespace) -> None:
    if not (arguments.output or arguments.save_model or arguments.check):
        raise InputError("expected --output, --save_model or --check")
    if format_suffix(arguments.table) in (".npy", ".evid", ".json"):
        raise InputError(f"{arguments.table}: expected a CSV, TSV or Parquet file")
    if arguments.model and (arguments.save_model or arguments.column or arguments.id_column):
        raise InputError(
            "--model learns nothing and has its own columns, so --save_model, --column and "
            "--id_column do not go with it"
        )
    if arguments.output:
        require_table_output(arguments.output)
    if arguments.save_model:
        require_model_name(arguments.save_model, [".json"])
    if arguments.check:
        require_writable(_picture(arguments))


def _read(arguments: Namespace, filler: Filler | None) -> tuple[Holey, list[Column]]:
    rules = rules_of(arguments)
    if filler is None:
        sheet = open_sheet(arguments.table, arguments.header)
        variables, columns = read_columns(sheet, rules)
        return learned_table(sheet, variables), columns
    variables = filler.model.variables
    sheet = open_sheet(arguments.table, arguments.header, variables.names)
    table = later_table(sheet, variables, rules.unknown, rules.exact_labels)
    columns, binned = (
        [Column(name, KEEP, "not in the model") for name in sheet.names],
        variables.binned,
    )
    for variable, position in table.positions.items():
        columns[position] = Column(
            sheet.names[position], NUMBER if variable in binned else LABEL, ""
        )
    return table, columns


def _show_columns(table: Holey, columns: list[Column]) -> None:
    counts = (table.cells.states == UNKNOWN).sum(0)
    holes = {position: f"{counts[variable]:,}" for variable, position in table.positions.items()}
    rows = ((c.name, c.kind, holes.get(at, ""), _note(c)) for at, c in enumerate(columns))
    print_table(("column", "read as", "holes", ""), rows, numeric=[2])


def _note(column: Column) -> str:
    return column.note + (f"; {listing(column.markers)} is a hole" if column.markers else "")


def _check(arguments: Namespace, table: Holey, filler: Filler | None) -> None:
    results = check.check(table, filler, arguments.fill, arguments.seed)
    if not results:
        raise InputError(f"{arguments.table}: it has too few known cells to hide some for --check")
    rows = []
    for name, is_number, cells, *scores in results:
        measure, style = ("root mean square error", ".4g") if is_number else ("right", ".1%")
        rows.append([name, f"{cells:,}", measure, *(format(score, style) for score in scores)])
    print()
    print_table(("column", "hidden", "measure", "anympe", "mode or mean"), rows, numeric=[1, 3, 4])
    if filler:
        print("If the model was learned from these rows, the figures flatter it.")
    check.draw(_picture(arguments), results)
    print(f"wrote {_picture(arguments)}")


def _picture(arguments: Namespace) -> Path:
    beside = Path(arguments.output or arguments.table)
    stem = beside.name[: beside.name.lower().rfind(format_suffix(beside))]
    return beside.with_name(f"{stem}.check.png")


def _summarise(output: str, table: Holey, filled: Filled) -> None:
    present = list(table.positions)
    asked, done = table.cells.states[:, present] == UNKNOWN, filled.holes[:, present]
    if unfilled := np.count_nonzero((asked & ~done).any(1)):
        warnings.warn(
            f"{unfilled:,} rows keep their holes: no completion is possible", stacklevel=2
        )
    if empty := np.count_nonzero(done.all(1) * (len(present) > 1)):
        warnings.warn(f"{empty:,} rows were empty, and got the typical values", stacklevel=2)
    print(
        f"wrote {output}: filled {done.sum():,} cells in {done.any(1).sum():,} of {len(done):,} rows"
    )
