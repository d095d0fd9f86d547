import numpy as np
import pandas as pd


def people(count=400, seed=0):
    """`rank` follows from `job`, `pay` from `job` and `age`, and `bonus` is mostly 0."""
    rng = np.random.default_rng(seed)
    job, age = rng.choice(4, count, p=[0.4, 0.3, 0.2, 0.1]), rng.integers(20, 66, count)
    return pd.DataFrame(
        {
            "job": np.array(["clerk", "nurse", "pilot", "judge"])[job],
            "rank": job + 1,
            "age": age,
            "pay": (20 + 10 * job + age / 2 + rng.normal(0, 1, count)).round(2),
            "bonus": (rng.random(count) < 0.08) * rng.lognormal(6, 1, count).astype(int),
            "union": rng.random(count) < np.array([0.2, 0.9, 0.7, 0.4])[job],
        }
    )


def with_holes(frame, share=0.2, seed=1):
    hidden = np.random.default_rng(seed).random(frame.shape) < share
    hidden[hidden.all(1)] = False
    return frame.convert_dtypes().mask(hidden)


def texts(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)
