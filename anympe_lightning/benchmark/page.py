"""One self-contained HTML page. Every text passes through `escape`."""

import base64
import io
from html import escape

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733 }
body { max-width: 1200px; margin: 2em auto; padding: 0 1em }
h2 { margin: 2em 0 .2em; border-bottom: 1px solid #d5dae0 }
nav a { margin-right: 1em; white-space: nowrap }
div { overflow-x: auto } img { max-width: 100% }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 9px; border: 1px solid #e3e7eb; text-align: right }
td { white-space: nowrap } th { background: #f4f6f8 } tbody th { text-align: left; white-space: nowrap }
"""


class Page:
    def __init__(self, title: str) -> None:
        self.title, self._parts = title, [""]
        self._headings: list[str] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self.figures: dict[str, Figure] = {}

    def section(self, heading: str, text: str) -> None:
        self._headings.append(heading)
        self._parts.append(
            f'<h2 id="s{len(self._headings)}">{escape(heading)}</h2><p>{escape(text)}</p>'
        )

    def table(self, texts: pd.DataFrame, shades: pd.DataFrame | None = None) -> None:
        """Shades run from -1 (orange) to 1 (blue)."""
        self.tables[self._headings[-1]] = texts
        tints = (
            np.zeros(texts.shape)
            if shades is None
            else np.nan_to_num(shades.to_numpy(float)).clip(-1, 1)
        )
        rows = [
            "<thead><tr><th></th>",
            *(f"<th>{_label(name)}</th>" for name in texts.columns),
            "</tr></thead>",
        ]
        for (name, cells), row_tints in zip(texts.iterrows(), tints, strict=True):
            rows.append(f"<tr><th>{_label(name)}</th>")
            for cell, tint in zip(cells, row_tints, strict=True):
                colour = (
                    f"rgba({'49,120,198' if tint > 0 else '230,120,30'},{0.55 * abs(tint):.2f})"
                )
                rows.append(f'<td style="background:{colour}">{escape(str(cell))}</td>')
            rows.append("</tr>")
        self._parts.append(f"<div><table>{''.join(rows)}</table></div>")

    def figure(self, figure: Figure) -> None:
        self.figures[self._headings[-1]], content = figure, io.BytesIO()
        figure.savefig(content, format="png", dpi=110)
        source = "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(self._headings[-1])}" src="{source}">')

    def html(self) -> str:
        links = " ".join(
            f'<a href="#s{i}">{escape(text)}</a>' for i, text in enumerate(self._headings, 1)
        )
        head = f'<meta charset="utf-8"><title>{escape(self.title)}</title><style>{_STYLE}</style>'
        body = f"<h1>{escape(self.title)}</h1><nav>{links}</nav>" + "\n".join(self._parts)
        return f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>\n'


def _label(name: object) -> str:
    return escape(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
