"""What a student is worth: how much sooner its methods reach a gap than the best without one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from anympe_lightning.benchmark.analysis import SET
from anympe_lightning.runtime.compiled import Array

SMALLEST_GAP = 1e-6  # stands for 0 on the logarithmic scale


def seconds_to_reach(seconds: Array, gaps: Array, wanted: float) -> float:
    """By the quickest of these runs, or a blend of two, linear on log axes. NaN if none reaches it."""
    order = np.argsort(seconds)
    seconds, gaps = seconds[order], np.maximum(gaps[order], SMALLEST_GAP)
    is_record = gaps < np.minimum.accumulate(np.r_[np.inf, gaps[:-1]])
    seconds, gaps = seconds[is_record], gaps[is_record]
    if not (gaps <= wanted).any():
        return np.nan
    return float(np.exp(np.interp(-np.log(wanted), -np.log(gaps), np.log(seconds))))


def student_gains(table: pd.DataFrame, wanted_gaps: Sequence[float]) -> pd.DataFrame:
    """A row for each set, student and gap. `break_even` is the queries that repay the training."""
    rows = []
    for key, part in table.groupby(SET, sort=False):
        runs = part.groupby(["student", "method"], sort=False, dropna=False)
        means = runs[["seconds", "gap", "training_seconds"]].mean().reset_index()
        alone = means[means["student"].isna()]
        for student, own in means.groupby("student", sort=False):
            for gap in wanted_gaps:
                times = [
                    seconds_to_reach(side["seconds"].to_numpy(), side["gap"].to_numpy(), gap)
                    for side in (alone, own)
                ]
                rows.append([*key, student, own["training_seconds"].mean(), gap, *times])
    columns = [*SET, "student", "training_seconds", "gap", "alone", "with_student"]
    gains = pd.DataFrame(rows, columns=columns)
    saved = gains["alone"] - gains["with_student"]
    return gains.assign(
        times_faster=gains["alone"] / gains["with_student"],
        break_even=gains["training_seconds"] / saved.where(saved > 0),
    )
