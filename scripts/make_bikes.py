"""Make up examples/bikes.csv: second-hand bicycles, with a tenth of the cells missing."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 400
KINDS = pd.DataFrame(
    {
        "road": [0.55, 0.02, 0.95, 10.0, 700],
        "mountain": [0.25, 0.03, 0.02, 14.0, 550],
        "city": [0.02, 0.65, 0.05, 15.0, 250],
    },
    ["carbon", "steel", "drop", "weight", "price"],
).T

rng = np.random.default_rng(0)
kind = KINDS.iloc[rng.integers(3, size=ROWS)]
draw = rng.random(ROWS)
is_carbon, is_steel = draw < kind["carbon"], draw > 1 - kind["steel"]
prices = kind["price"] * (1 + 1.5 * is_carbon) * rng.lognormal(0, 0.2, ROWS)
bikes = pd.DataFrame(
    {
        "kind": kind.index,
        "frame": np.select([is_carbon, is_steel], ["carbon", "steel"], "aluminium"),
        "handlebar": np.where(rng.random(ROWS) < kind["drop"], "drop", "flat"),
        "weight_kg": (kind["weight"] - 2.5 * is_carbon + 2 * is_steel + rng.normal(0, 0.7, ROWS)),
        "price": prices.round(-1).astype("Int64"),
    }
).round(1)
bikes = bikes.mask(rng.random(bikes.shape) < 0.1).set_axis(range(1, ROWS + 1))
bikes.to_csv(Path(__file__).parents[1] / "examples/bikes.csv", index_label="id")
