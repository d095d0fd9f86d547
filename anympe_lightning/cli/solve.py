"""`solve`: the solvers with no trained student, and so without Lightning."""

import sys
from argparse import Namespace
from functools import partial

from anympe_lightning.core.claims import require_apart
from anympe_lightning.core.files import format_suffix
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.asked import asked_batches
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.runs.job import AnswerJob
from anympe_lightning.runtime.progress import Progress
from anympe_lightning.solvers.asking import ask
from anympe_lightning.solvers.best_so_far import BestSoFar
from anympe_lightning.solvers.options import Options
from anympe_lightning.solvers.settings import queries_a_batch, solver_values


def solve(arguments: Namespace) -> None:
    options, method = Options(**solver_values(arguments)), arguments.method or "auto"
    model = load_model(arguments.model)
    variables = model.variables

    queries, map_variables = arguments.queries, arguments.map_variables
    if queries and format_suffix(queries) == ".query":
        queries, map_variables = None, queries
    require_apart(arguments.output or "", [map_variables])
    summed = summed_columns(variables, arguments.sum_out, map_variables)

    size = queries_a_batch(len(variables) * (options.top or 1), options.time_limit)
    given = queries, arguments.evidence, variables, size, arguments.id_column, arguments.unseen
    recipe = repr([model.fingerprint, method, options])
    read = partial(asked_batches, *given)
    job = AnswerJob(read, variables, summed, arguments.output, recipe, options.confidence)
    if job.query_count == 1:
        options.best_so_far = BestSoFar()
    waiting = job.unfinished()
    with Progress("batches answered", len(waiting), shown=len(waiting) > 1) as progress:
        for done, (index, batch) in enumerate(job.batches(waiting), 1):
            job.keep(index, ask(method, model, batch.evidence, options, batch.weights))
            progress.update(done)
    job.finish()
    if job.output:
        print(job.summary())
    if options.best_so_far and options.best_so_far.was_interrupted:
        print("interrupted: the answer is the best one found so far", file=sys.stderr)
        raise KeyboardInterrupt
