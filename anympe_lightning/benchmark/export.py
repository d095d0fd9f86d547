"""Write a report's figures and tables as files of their own, for a paper or a spreadsheet."""

import re
from pathlib import Path

import matplotlib
import pandas as pd

from anympe_lightning.benchmark.analysis import spreadsheet_safe
from anympe_lightning.benchmark.page import Page
from anympe_lightning.core.files import writing


def export(page: Page, folder: Path) -> None:
    for heading, figure in page.figures.items():
        for kind in ("svg", "pdf"):
            with (
                writing(folder / "figures" / f"{_name(heading)}.{kind}", binary=True) as file,
                matplotlib.rc_context({"text.parse_math": False}),
            ):
                figure.savefig(file, format=kind)
    for heading, table in page.tables.items():
        cells = spreadsheet_safe(_with_headings(_intervals_apart(table)))
        with writing(folder / "tables" / f"{_name(heading)}.csv") as file:
            cells.to_csv(file, header=False, index=False)
        with writing(folder / "tables" / f"{_name(heading)}.tex") as file:
            file.write(_latex(_with_headings(table)))
    if "Failed cells" not in page.tables:
        for kind in ("csv", "tex"):
            (folder / "tables" / f"failed_cells.{kind}").unlink(missing_ok=True)


def _intervals_apart(table: pd.DataFrame) -> pd.DataFrame:
    """Each "mean ± half" becomes two columns of numbers, which a program can read."""
    columns = {}
    for name, cells in table.items():
        parts = cells.astype(str).str.extract(r"^\+?(\S+) ± (\S+)$")
        if parts[0].notna().any():
            columns[name], columns[f"{name} ±"] = parts[0].fillna(cells), parts[1].fillna("")
        else:
            columns[name] = cells
    return pd.DataFrame(columns, table.index)


def _latex(cells: pd.DataFrame) -> str:
    """It needs the package booktabs."""
    style = cells.style.hide(axis="index").hide(axis="columns").format(escape="latex")
    rules = style.to_latex(hrules=True).replace("\\midrule\n", "", 1)
    return rules.replace("\\\\\n", "\\\\\n\\midrule\n", 1)


def _name(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower(), flags=re.ASCII).strip("_")


def _with_headings(table: pd.DataFrame) -> pd.DataFrame:
    """All as text, with the row labels as columns and the column labels as the first row."""
    labels = table.index.to_frame(index=False).to_numpy(object)
    names = [*(name or "" for name in table.index.names), *table.columns]
    rows = ([*label, *cells] for label, cells in zip(labels, table.to_numpy(object), strict=True))
    return pd.DataFrame([names, *rows], dtype=object).map(str)
