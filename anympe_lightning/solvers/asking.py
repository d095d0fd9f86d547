"""All that a user can ask of a method: partial evidence, runners-up and confidence."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from anympe_lightning.core.answers import Answers, concatenate
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.models.weighted import Weighted
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import stoppable
from anympe_lightning.solvers.dispatch import run_method, run_stoppably
from anympe_lightning.solvers.options import Options, scored
from anympe_lightning.solvers.partial import alike, require_takes_weights, weighted
from anympe_lightning.solvers.posteriors import out_of_reach, posteriors

Weights = dict[int, Array]  # [total states] for each query that has partial evidence, by its place


def ask(
    method: str, model: Model, evidence: Array, options: Options, weights: Weights | None = None
) -> Answers:
    if not weights:
        return _answers(method, model, evidence, options)
    require_takes_weights(method, options.start)
    parts = []
    for places, own in alike(weights, len(evidence)):
        asked, constant, given = model, 0.0, options.for_queries(places)
        if own is not None:
            (asked, constant), given = weighted(model, own), replace(given, student=None)
            if isinstance(asked, Weighted) and method == "auto" and given.start is None:
                given.start = _answers_to_heaviest(model, evidence[places], own, options)
        if given.best_so_far:
            given.best_so_far.offset = constant
        found = _answers(method, asked, evidence[places], given)
        query = places if found.query is None else places[found.query]
        log_score, upper_bound = found.log_score + constant, found.upper_bound + constant
        parts.append(replace(found, log_score=log_score, upper_bound=upper_bound, query=query))
    answers = concatenate(parts)
    assert answers.query is not None
    answers = answers[np.argsort(answers.query, kind="stable")]
    return answers if options.top else replace(answers, query=None)


def marginals(model: Model, evidence: Array, options: Options, weights: Weights | None) -> Array:
    """[rows, total states] posteriors; NaN where they do not exist or are out of reach."""
    found = np.empty((len(evidence), model.variables.total_states))
    for places, own in alike(weights or {}, len(evidence)):
        asked = model if own is None else weighted(model, own)[0]
        log_evidence, found[places] = posteriors(asked, evidence[places], options)
        _warn_if_missing(log_evidence, asked, options)
    return found


def _answers(method: str, model: Model, evidence: Array, options: Options) -> Answers:
    evidence = np.ascontiguousarray(evidence, np.int16)
    if options.top:
        from anympe_lightning.solvers.ranking import ranked  # it imports every solver of `auto`

        quiet = replace(options, best_so_far=None)
        answers = run_stoppably(
            partial(ranked, method, model, evidence, quiet, options.top), method, model, options
        )
    else:
        answers = _until_interrupted(method, model, evidence, options)
    if not options.confidence:
        return answers
    query = np.arange(len(evidence)) if answers.query is None else answers.query
    log_evidence, shares = stoppable(partial(posteriors, model, evidence, options))
    _warn_if_missing(log_evidence, model, options)
    chosen = shares[query[:, None], model.variables.offsets[:-1] + answers.states.clip(0)]
    is_filled = (evidence[query] == UNKNOWN) & (answers.states >= 0)
    scores = np.where(answers.log_score > -np.inf, answers.log_score, np.nan)
    return replace(
        answers,
        probability=np.exp(scores - log_evidence[query]).clip(max=1),
        confidence=np.where(is_filled, chosen.clip(max=1), np.nan),
    )


def _until_interrupted(method: str, model: Model, evidence: Array, options: Options) -> Answers:
    try:
        return run_method(method, model, evidence, options)
    except KeyboardInterrupt:
        if not (best := options.best_so_far) or best.row is None:
            raise
        best.was_interrupted = True
        return scored(model, evidence, best.row[None], np.array([best.bound]))


def _answers_to_heaviest(model: Model, evidence: Array, weights: Array, options: Options) -> Array:
    """A start, from beams and the student: as if each weighted cell held its heaviest state."""
    parts = np.split(weights, model.variables.offsets[1:-1])
    heaviest = np.array([p.argmax() if np.ptp(p) else UNKNOWN for p in parts], np.int16)
    queries = np.where(evidence == UNKNOWN, heaviest, evidence)
    return run_method("auto", model, queries, replace(options, best_so_far=None)).states


def _warn_if_missing(log_evidence: Array, model: Model, options: Options) -> None:
    if np.isnan(log_evidence).any():
        reason = out_of_reach(model, options)
        warnings.warn(
            f"some queries get no probabilities, which are only ever exact: {reason}", stacklevel=1
        )
