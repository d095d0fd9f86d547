"""A verdict, with an interval, on each claim that one method beats another."""

import numpy as np
import pandas as pd

from anympe_lightning.benchmark.analysis import QUERY, SET, TIE, paired_interval
from anympe_lightning.benchmark.config import Claim


def verdicts(table: pd.DataFrame, claims: dict[str, Claim]) -> pd.DataFrame:
    """The lead is in percent of the rival's mean score, averaged over the sets that both answer.

    Its 95% interval covers the draw of queries, and not that of models.
    """
    rows = []
    for text, claim in claims.items():
        column = "climbed" if claim.after_climbing else "log_score"
        scores = table.pivot(index=QUERY, columns="method", values=column)
        for rival in (name for name in claim.beats if {name, claim.method} <= set(scores)):
            pairs = scores[[claim.method, rival]].replace(-np.inf, np.nan).dropna()
            sets = [_lead(*own.to_numpy().T) for _, own in pairs.groupby(level=SET)]
            if sets:
                rows.append([text, rival, *_summary(*np.transpose(sets))])
    columns = ["claim", "against", "lead, %", "sets won", "tied", "lost", "verdict"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _lead(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return 100 * np.array(paired_interval(ours - theirs)) / max(abs(theirs.mean()), 1e-300)


def _summary(leads: np.ndarray, halves: np.ndarray) -> list[object]:
    lead, half = leads.mean(), np.linalg.norm(halves) / len(halves)
    won, lost = ((side * leads > halves + 100 * TIE).sum() for side in (1, -1))
    if won and lost:
        verdict = "mixed"
    elif abs(lead) > half + 100 * TIE:
        verdict = "holds" if lead > 0 else "fails"
    else:
        verdict = "no difference"
    return [f"{lead:+.3f} ± {half:.3f}", won, len(leads) - won - lost, lost, verdict]
