"""The K best distinct answers to each query, by any method.

The answers other than a known one fall into disjoint parts, each an ordinary query: agree with it
up to some cell, and differ there (Lawler's method). The next answer is the best of some part.
"""

import heapq
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from anympe_lightning.core.answers import OPTIMAL, Answers, concatenate, judge
from anympe_lightning.core.queries import UNKNOWN
from anympe_lightning.models.base import Model
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.solvers.auto import CHEAP_TOTAL
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.factor.best_few import best_few
from anympe_lightning.solvers.options import Options, scored


def ranked(method: str, model: Model, evidence: Array, options: Options, top: int) -> Answers:
    """With `query` and `rank`. A query with no possible answer keeps one row, which says so."""
    parts, waiting = [], np.arange(len(evidence))
    if model.factors and method in ("auto", "exact"):
        found, waiting = _by_elimination(model, evidence, options, top, method == "exact")
        parts.append(found)
    firsts = run_method(method, model, evidence[waiting], options.for_queries(waiting))
    parts.append(replace(firsts[:0], query=waiting[:0]))
    for at, place in enumerate(waiting):
        own = _by_parts(method, model, evidence[place], firsts[at : at + 1], options, top)
        parts.append(replace(own, query=np.full(len(own), place)))
    answers = concatenate(parts)
    assert answers.query is not None
    order = np.lexsort([-answers.log_score, answers.query])
    query = answers.query[order]
    return replace(answers[order], rank=np.arange(len(query)) - np.searchsorted(query, query) + 1)


def _by_elimination(
    model: Model, evidence: Array, options: Options, top: int, is_exact: bool
) -> tuple[Answers, Array]:
    """The answers of the queries that are narrow enough, and the places of the others."""
    assert model.factors is not None
    entries = options.memory_budget / 8
    if not is_exact and (options.time_limit or (evidence >= UNKNOWN).all()):
        entries = min(entries, CHEAP_TOTAL * top)
    rows, counts = best_few(model.factors.tables, evidence, top, entries, options.seed)
    query, rank = np.nonzero(np.arange(top) < counts[:, None])
    found = replace(scored(model, evidence[query], rows[query, rank], proved=True), query=query)
    possible = found.log_score > -np.inf
    return found[possible], np.setdiff1d(np.arange(len(evidence)), query[possible])


class _Part(NamedTuple):
    loss: float  # minus the score of `row`, so that a heap gives the best first
    number: int
    query: Array
    row: Array  # the best that is known of its answers
    bound: float


def _by_parts(
    method: str, model: Model, query: Array, first: Answers, options: Options, top: int
) -> Answers:
    """If the first answer has no proof, parts are not searched: each offers its nearest row."""
    if top == 1 or first.log_score[0] == -np.inf:
        return first
    is_proved, numbers = first.status[0] == OPTIMAL, count()
    ceiling = np.nan_to_num(first.upper_bound[0], nan=np.inf)
    heap = [_Part(-first.log_score[0], next(numbers), query, first.states[0], ceiling)]
    taken, unseen = list[_Part](), -np.inf  # the best that any answer not taken might be
    while heap and heap[0].loss < np.inf:
        taken.append(part := heapq.heappop(heap))
        if len(taken) == top:
            unseen = part.bound
            break
        queries, rows = _split(part, model.variables.sizes)
        scores, bounds = model._log_score(rows), np.full(len(rows), part.bound)
        if is_proved:
            known = np.sort(np.r_[scores, [-other.loss for other in heap]])[::-1]
            to_beat = known[top - len(taken) - 1] if len(known) >= top - len(taken) else -np.inf
            if model.circuit and len(rows):  # the sum of a part bounds it, for the price of a pass
                bounds = np.minimum(bounds, model._log_score(queries))
            hopeful = np.flatnonzero(bounds > to_beat)
            found = run_method(method, model, queries[hopeful], replace(options, start=None))
            bounds[hopeful] = np.fmin(bounds[hopeful], found.upper_bound)
            better = found.log_score > scores[hopeful]
            rows[hopeful[better]], scores[hopeful[better]] = (
                found.states[better],
                found.log_score[better],
            )
        for own, row, score, bound in zip(queries, rows, scores, bounds, strict=True):
            heapq.heappush(heap, _Part(-score, next(numbers), own, row, bound))
    unseen = max([unseen, *(part.bound for part in heap)])
    scores, rows = np.array([-part.loss for part in taken]), np.array([part.row for part in taken])
    bounds = np.maximum(scores, unseen) if unseen < np.inf else np.full(len(rows), np.nan)
    return judge(query, rows, scores, bounds)


def _split(part: _Part, sizes: Array) -> tuple[Array, Array]:
    """The parts that hold all of its other answers, and the row nearest its own in each."""
    free = np.flatnonzero(part.query == UNKNOWN)
    at, shift = np.nonzero(np.arange(1, sizes.max()) < sizes[free, None])
    changed, rows = free[at], np.tile(part.row, (len(at), 1))
    rows[np.arange(len(at)), changed] = (part.row[changed] + shift + 1) % sizes[changed]
    return np.where(np.arange(len(sizes)) <= changed[:, None], rows, part.query), rows
