"""What was put in the holes of a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.cells import folded
from anympe_lightning.core.numbers import NumberStyle
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array

PROBABILITY = NumberStyle(decimals=4)


class Added(NamedTuple):
    values: Array  # [rows]; NaN where the cell was given
    style: NumberStyle


@dataclass
class Filled:
    """Only the entries where `holes` is set mean anything."""

    variables: Variables
    holes: Array  # [rows, variables] the cells that were filled
    states: Array  # [rows, variables]
    numbers: Array  # [rows, binned variables]
    confidence: Array | None = None  # [rows, variables] the probability of each state
    intervals: Array | None = None  # [low and high, rows, binned variables]

    def added_columns(self, positions: dict[int, int], taken: list[str]) -> dict[str, Added]:
        """The confidences and intervals of the variables that have `positions` in the table."""
        if self.confidence is None or self.intervals is None:
            return {}
        added, binned, used = {}, self.variables.binned, set(map(folded, taken))
        for variable in sorted(positions, key=positions.__getitem__):
            parts, style = {"confidence": self.confidence[:, variable]}, PROBABILITY
            if variable in binned:
                low, high = self.intervals[:, :, list(binned).index(variable)]
                parts, style = {"low": low, "high": high}, binned[variable].style
            for suffix, values in parts.items():
                name = f"{self.variables.names[variable]}_{suffix}"
                while folded(name) in used:
                    name = "mpe_" + name
                rounded = values.astype(float).round(min(style.decimals, 300))
                added[name] = Added(np.where(self.holes[:, variable], rounded, np.nan), style)
        return added
