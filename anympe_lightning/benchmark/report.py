"""What the report says."""

from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from anympe_lightning.benchmark import analysis, competition, imputation, likelihoods, plots
from anympe_lightning.benchmark.cells import of_kind
from anympe_lightning.benchmark.claims import verdicts
from anympe_lightning.benchmark.config import BenchmarkConfig, LocalEstimates
from anympe_lightning.benchmark.page import Page
from anympe_lightning.benchmark.time_to_gap import student_gains


def build(config: BenchmarkConfig, records: list[dict[str, Any]], planned: int) -> Page:
    page, failed = Page(config.title), [record for record in records if "error" in record]
    page.section(
        "Run",
        f"{len(records) - len(failed)} of {planned} cells are done, and {len(failed)} failed.",
    )
    page.table(pd.DataFrame([record["environment"] for record in records]).drop_duplicates())
    with matplotlib.rc_context({"text.parse_math": False}):  # names are text, whatever they hold
        if len(table := analysis.per_query(records)):
            page.section("Gap against time", "Lower and further left is better.")
            page.figure(plots.gap_against_time(table))
            _claims(page, config, table)
            _scores(page, config, table)
            _times(page, table)
            if len(gains := student_gains(table, config.gaps)):
                _gains(page, gains)
        if choices := of_kind(records, "alpha"):
            _alpha(page, choices)
        if curves := of_kind(records, "curve"):
            page.section(
                "ITSELF curves", "By how the network was initialised and by the layers tuned."
            )
            page.figure(plots.itself_curves(curves))
        if len(entropies := analysis.cross_entropies(records)):
            _local_estimates(page, config.local_estimates, entropies)
    if imputed := of_kind(records, "imputation"):
        imputation.report(page, imputed)
    if learned := of_kind(records, "likelihood"):
        likelihoods.report(page, learned)
    if problems := of_kind(records, "competition"):
        competition.report(page, problems)
    if speeds := of_kind(records, "speed"):
        page.section("Speed", "Median milliseconds, on equal threads. Above 1, we are faster.")
        timed = pd.DataFrame(speeds).set_index(["model", "work", "peer"])
        timed["peer / ours"] = timed["peer_ms"] / timed["ours_ms"]
        page.table(timed.filter(["ours_ms", "peer_ms", "peer / ours", "note"]).round(2).fillna(""))
    if failed:
        page.section("Failed cells", "Running the same command tries these again.")
        page.table(pd.DataFrame(failed).drop(columns=["version", "environment"]).fillna(""))
    return page


def _formatted(values: pd.DataFrame, style: str) -> pd.DataFrame:
    return values.map(lambda value: "" if pd.isna(value) else format(value, style))


def _claims(page: Page, config: BenchmarkConfig, table: pd.DataFrame) -> None:
    if len(found := verdicts(table, config.claims)):
        page.section(
            "Claims",
            "The lead is in percent of the rival's mean score, ± a 95% interval paired by query. "
            "A set is won or lost where its own interval excludes 0; a claim with both is mixed.",
        )
        page.table(found)


def _alpha(page: Page, records: list[dict[str, Any]]) -> None:
    means = pd.DataFrame(
        [dict(zip(r["values"], np.mean(r["scores"], 1), strict=True)) for r in records],
        pd.MultiIndex.from_frame(pd.DataFrame(records)[analysis.SET]),
    )
    page.section("Choice of alpha", "The mean score on the held-out folds; the best is shaded.")
    shades = means.eq(means.max(axis=1), axis=0) * 0.6
    page.table(_formatted(means, ".4f"), shades)


def _scores(page: Page, config: BenchmarkConfig, table: pd.DataFrame) -> None:
    gaps = analysis.by_set(table, "gap")
    page.section(
        "Gaps",
        "Mean (best - found) / |best|, the best being any method's; inf if a query has no answer.",
    )
    page.table(_formatted(gaps, ".5f"), -(gaps.clip(0, 1) ** 0.25))
    if config.cross_validate:
        page.section(
            "Cross-validated choice", "The method with the best mean score over the held-out folds."
        )
        page.table(analysis.by_set(table, "log_score").idxmax(axis=1).to_frame("choice"))
    for column, heading in (
        ("log_score", "Contingency table"),
        ("climbed", "Contingency table after hill climbing"),
    ):
        if table[column].notna().any():
            wins = analysis.contingency(table, column)
            page.section(
                heading,
                f"Of {len(gaps)} sets, on how many the row's mean score beats the column's.",
            )
            page.table(wins, (wins - wins.T) / len(gaps))
    methods, baseline = list(table["method"].unique()), config.baseline
    if baseline in methods and len(methods) > 1:
        mean, half = analysis.percent_differences(table, str(baseline))
        page.section(
            f"Percentage difference from {baseline}",
            "Of the mean scores, ± a 95% confidence interval paired by query. "
            "Shaded where it excludes 0.",
        )
        shades = (np.sign(mean) * (mean.abs() / 20) ** 0.33).where(mean.abs() > half + 1e-9, 0)
        page.table(
            _formatted(mean, "+.3f") + _formatted(half, ".3f").map(lambda t: t and f" ± {t}"),
            shades,
        )
    page.section("Proved", "The share of answers with the status optimal or impossible.")
    proved = analysis.by_set(
        table.assign(proved=table["status"].isin(["optimal", "impossible"])), "proved"
    )
    page.table(_formatted(proved, ".0%"), proved / 2)
    if np.isfinite(table["log_score"]).any():
        page.section("Scores", "The mean over the answered queries, with its 95% interval.")
        page.figure(plots.mean_scores(table))


def _times(page: Page, table: pd.DataFrame) -> None:
    milliseconds = 1000 * analysis.by_set(table, "seconds")
    page.section(
        "Time", "Milliseconds a query: a batch's wall time over its rows, without start-up."
    )
    page.table(_formatted(milliseconds, ".3f"), -(milliseconds.map(np.log10) + 2) / 6)


def _gains(page: Page, gains: pd.DataFrame) -> None:
    page.section(
        "Time to a gap",
        "Milliseconds a query, by the quickest method with each student and with none, and the "
        "queries after which training has paid for itself. Empty where no run reached the gap.",
    )
    gains = gains.set_index([*analysis.SET, "student", "gap"])
    columns = {
        "training, s": (gains["training_seconds"], ".0f"),
        "no student": (1000 * gains["alone"], ".2f"),
        "with it": (1000 * gains["with_student"], ".2f"),
        "times faster": (gains["times_faster"], ".1f"),
        "queries to break even": (gains["break_even"], ",.0f"),
    }
    parts = [_formatted(values.to_frame(k), style) for k, (values, style) in columns.items()]
    page.table(pd.concat(parts, axis=1))
    page.section("Gain against training time", "The geometric mean over the gaps that both reach.")
    page.figure(plots.gain_against_training(gains.reset_index()))


def _local_estimates(page: Page, spec: LocalEstimates, table: pd.DataFrame) -> None:
    at_h, at_sigma = table["h"] == spec.h, table["sigma"] == spec.sigma
    for level, part in table[at_h & at_sigma].groupby("evidence"):
        texts, shades = pd.DataFrame(dtype=object), pd.DataFrame()
        for (dataset, family), own in part.groupby(["dataset", "family"], sort=False):
            gain, half = analysis.paired_interval((own["R"] - own["Q"]).to_numpy())
            entries = {
                "Q": f"{own['Q'].mean():.2f}",
                "R": f"{own['R'].mean():.2f}",
                "R - Q": f"{gain:+.2f} ± {half:.2f}",
            }
            for name, text in entries.items():
                texts.loc[dataset, f"{family} {name}"] = text
                shades.loc[dataset, f"{family} {name}"] = 0.6 * np.sign(gain) * (name == "R - Q")
        page.section(
            f"Local estimates, {level}% evidence",
            f"Negative cross-entropy of the weak model Q and the refined R "
            f"at h = {spec.h}, σ = {spec.sigma}, with paired 95% intervals. "
            f"R is not better in {int((shades < 0).sum().sum())} cells.",
        )
        page.table(texts.fillna(""), shades)
    swept = table["dataset"].isin(spec.swept)
    for parameter, fixed in (("h", at_sigma), ("sigma", at_h)):
        if (swept & fixed).any():
            page.section(
                f"Local estimates over {parameter}", "The other parameter is as in the tables."
            )
            page.figure(plots.sweep(table[swept & fixed], parameter))
