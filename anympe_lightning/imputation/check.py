"""Hide known cells, and see how well they come back beside each column's mode or mean."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.core.columns import Cells
from anympe_lightning.core.files import PathLike, writing
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.imputation.filler import Filler
from anympe_lightning.imputation.tables import Holey

SHARE, MOST_ROWS = 0.1, 20_000


class Result(NamedTuple):
    """Labels have the share that came back right; numbers the root mean square error."""

    name: str
    is_number: bool
    cells: int
    ours: float
    plain: float  # by the mode or the mean


def check(table: Holey, filler: Filler | None, how: str | None, seed: int) -> list[Result]:
    """With no `filler`, one is learned without the hidden cells."""
    variables, (states, numbers) = table.variables, table.cells
    rng, binned = np.random.default_rng([seed, 1]), list(variables.binned)
    rows = np.sort(rng.permutation(len(states))[:MOST_ROWS])
    hidden = np.zeros(states.shape, bool)
    hidden[rows] = (rng.random(states[rows].shape) < SHARE) & (states[rows] >= 0)
    shown = Cells(np.where(hidden, UNKNOWN, states), np.where(hidden[:, binned], np.nan, numbers))
    filler = filler or Filler.learn(shown, variables, seed)
    filled, results = filler.fill(Cells(*(part[rows] for part in shown)), how, seed=seed), []
    for variable in sorted(table.positions, key=table.positions.__getitem__):
        asked, known = hidden[rows, variable], shown.states[:, variable] >= 0
        if not (asked.any() and known.any()):
            continue
        if variable in binned:
            column = binned.index(variable)
            guesses = filled.numbers[asked, column], numbers[known, column].mean()
            errors = [guess - numbers[rows[asked], column] for guess in guesses]
            scores = [np.hypot.reduce(error, initial=0) / np.sqrt(len(error)) for error in errors]
        else:
            guesses = filled.states[asked, variable], np.bincount(states[known, variable]).argmax()
            scores = [np.mean(guess == states[rows[asked], variable]) for guess in guesses]
        results.append(Result(variables.names[variable], variable in binned, asked.sum(), *scores))
    return results


def draw(path: PathLike, results: list[Result], most: int = 100) -> None:
    """A bar for each of the first columns."""
    import matplotlib
    from matplotlib.figure import Figure

    labels = [(r.name, r.ours, r.plain) for r in results[:most] if not r.is_number]
    numbers = [(r.name, r.ours / (r.plain or 1), 1.0) for r in results[:most] if r.is_number]
    panels = [
        (labels, "Labels that came back right (higher is better)", "the commonest label"),
        (numbers, "Error of numbers, as a share of the mean's (lower is better)", "the mean"),
    ]
    panels = [panel for panel in panels if panel[0]]
    heights = [len(bars) + 4 for bars, _, _ in panels]
    with matplotlib.rc_context({"text.parse_math": False}):  # names are text, whatever they hold
        figure = Figure(figsize=(8.5, 0.24 * sum(heights)), layout="constrained")
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for (axis,), (bars, title, plain_name) in zip(grid, panels, strict=True):
            (names, ours, plain), places = zip(*bars, strict=True), np.arange(len(bars))
            axis.barh(places, ours, color="#3178c6", label="anympe")
            axis.plot(plain, places, "D", color="#e6781e", markersize=5, label=plain_name)
            axis.set_yticks(places, [name[:32] for name in names])
            axis.set(xlim=(0, 1.03 * max(1, *ours)), ylim=(len(bars) - 0.4, -0.6))
            axis.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
            axis.set_title(title, loc="left", fontsize=10)
            axis.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        with writing(path, binary=True) as file:
            figure.savefig(file, format="png", dpi=100)
