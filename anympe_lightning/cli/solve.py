"""`solve`: the solvers with no trained network, and so without Lightning."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from rich.console import Console
from rich.progress import track

from anympe_lightning.cli.parser import SOLVER_OPTIONS
from anympe_lightning.core.files import format_suffix
from anympe_lightning.core.queries import UNKNOWN, Queries
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.query_files import query_batches
from anympe_lightning.formats.tables.summed import summed_columns
from anympe_lightning.runs.job import AnswerJob, batch_size
from anympe_lightning.solvers.dispatch import run_method
from anympe_lightning.solvers.options import Options


def solve(arguments: Namespace) -> None:
    given = {
        name: value for name in SOLVER_OPTIONS if (value := getattr(arguments, name)) is not None
    }
    options, method = Options(**given), arguments.method or "auto"
    model = load_model(arguments.model)
    variables = model.variables

    queries, map_variables = arguments.queries, arguments.map_variables
    if queries and format_suffix(queries) == ".query":
        queries, map_variables = None, queries
    summed = summed_columns(variables, arguments.sum_out, map_variables)

    def read() -> Iterator[Queries]:
        if queries is None:
            return iter([Queries(np.full((1, len(variables)), UNKNOWN, np.int16), {})])
        size = batch_size(len(variables), options.time_limit)
        return query_batches(queries, variables, size, arguments.id_column)

    job = AnswerJob(
        read, variables, summed, arguments.output, repr([model.fingerprint, method, options])
    )
    waiting, console = job.unfinished(), Console(stderr=True)
    hidden = len(waiting) < 2 or not console.is_terminal
    for index, evidence in track(
        job.batches(waiting), method, len(waiting), console=console, disable=hidden
    ):
        job.keep(index, run_method(method, model, evidence, options))
    job.finish()
    print(job.summary())
