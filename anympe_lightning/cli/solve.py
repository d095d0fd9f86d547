"""`solve`: the solvers with no trained network, and so without Lightning."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from anympe_lightning.core.files import format_suffix
from anympe_lightning.core.queries import UNKNOWN, Queries
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.query_files import query_batches
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.runtime.progress import Progress
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.settings import queries_a_batch, solver_values


def solve(arguments: Namespace) -> None:
    options, method = Options(**solver_values(arguments)), arguments.method or "auto"
    model = load_model(arguments.model)
    variables = model.variables

    queries, map_variables = arguments.queries, arguments.map_variables
    if queries and format_suffix(queries) == ".query":
        queries, map_variables = None, queries
    summed = summed_columns(variables, arguments.sum_out, map_variables)

    def read() -> Iterator[Queries]:
        if queries is None:
            return iter([Queries(np.full((1, len(variables)), UNKNOWN, np.int16), {})])
        size = queries_a_batch(len(variables), options.time_limit)
        return query_batches(queries, variables, size, arguments.id_column, arguments.unseen)

    job = AnswerJob(
        read, variables, summed, arguments.output, repr([model.fingerprint, method, options])
    )
    waiting = job.unfinished()
    with Progress("batches answered", len(waiting), shown=len(waiting) > 1) as progress:
        for done, (index, evidence) in enumerate(job.batches(waiting), 1):
            job.keep(index, run_method(method, model, evidence, options))
            progress.update(done)
    job.finish()
    print(job.summary())
