"""The exact probability of a query's evidence, and the posterior of each state given it."""

from typing import NamedTuple

import numpy as np

from anympe_lightning.core.queries import UNKNOWN, one_hot
from anympe_lightning.models.base import Model
from anympe_lightning.models.hidden_trees.model import HiddenTrees
from anympe_lightning.runtime.compiled import Array
from anympe_lightning.runtime.parallel import run_each
from anympe_lightning.solvers.enumeration import completions, enumerable
from anympe_lightning.solvers.factor.sums import network_posteriors
from anympe_lightning.solvers.options import Options

MOST_COMPLETIONS = 2**16  # unless the enumeration limit is higher


class Posteriors(NamedTuple):
    """NaN where the sum is out of reach. Impossible evidence has -inf, and no posterior."""

    log_evidence: Array  # [rows]
    states: Array  # [rows, total states]


def posteriors(model: Model, evidence: Array, options: Options) -> Posteriors:
    variables, evidence = model.variables, np.maximum(evidence, UNKNOWN)
    form = model if isinstance(model, HiddenTrees) else model.circuit
    if model.factors:
        found = network_posteriors(model.factors.tables, evidence, options)
    elif form:
        allowed = one_hot(evidence, variables.owners, variables.states, sum_unknown=True)
        gradient = form.value_and_gradient(allowed.astype(np.float64, order="C"))[1]
        found = form._log_score(evidence), allowed * gradient
    else:
        found = np.full(len(evidence), np.nan), np.empty((len(evidence), variables.total_states))
        small = enumerable(model, evidence, max(options.enumeration_limit, MOST_COMPLETIONS))
        sums = run_each(lambda query: _enumerated(model, query), evidence[small])
        for row, own in zip(np.flatnonzero(small), sums, strict=True):
            found[0][row], found[1][row] = own
    found[1][~np.isfinite(found[0])] = np.nan
    return Posteriors(*found)


def out_of_reach(model: Model, options: Options) -> str:
    if model.factors:
        return f"summing needs more than {options.memory_budget_mb:g} MB; raise --memory_budget_mb"
    most = max(options.enumeration_limit, MOST_COMPLETIONS)
    return f"summing needs each completion, and there are over {most:,}; raise --enumeration_limit"


def _enumerated(model: Model, query: Array) -> tuple[float, Array]:
    variables = model.variables
    total, shares = -np.inf, np.zeros(variables.total_states)
    for rows in completions(model, query):
        scores = model._log_score(rows)
        before, total = total, np.logaddexp(total, np.logaddexp.reduce(scores))
        if total > -np.inf:
            held = one_hot(rows, variables.owners, variables.states)
            shares = shares * np.exp(before - total) + np.exp(scores - total) @ held
    return total, shares
