"""`score` and `sample`."""

from argparse import Namespace

import numpy as np

from anympe_lightning.core.claims import require_apart
from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.queries import UNKNOWN, hide_cells
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.answer_files import require_output, write_batches
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.query_files import query_batches, read_queries

BATCH = 4096


def score(arguments: Namespace) -> None:
    model, path = load_model(arguments.model), resolve_rows(arguments.rows, "test")
    total, count, partial = 0.0, 0, 0
    for evidence, *_ in query_batches(path, model.variables, BATCH, arguments.id_column):
        rows = evidence[(evidence != UNKNOWN).any(1)]
        with located(path):
            total += model.log_score(rows).sum()
        count, partial = count + len(rows), partial + (rows == UNKNOWN).any(1).sum()
    if count == 0:
        raise InputError(f"{path}: expected rows to score, found none")
    note = f" ({partial} with empty cells summed out)" if partial else ""
    print(f"{count} rows{note}, mean log score {total / count:.6f}")


def sample(arguments: Namespace) -> None:
    model, count, seed = load_model(arguments.model), arguments.rows, arguments.seed
    require_output(arguments.output)
    if arguments.source:
        source = resolve_rows(arguments.source, "test")
        require_apart(arguments.output, [source])
        rows = read_queries(source, model.variables, arguments.id_column).evidence
        if count > len(rows):
            raise InputError(
                f"{arguments.source}: expected at least {count} rows, found {len(rows)}"
            )
        rows = np.random.default_rng(seed).permutation(rows)[:count]
    elif arguments.one_chain and model.factors:
        rows = model.factors.sample(count, seed, one_chain=True)
    else:
        rows = model.sample(count, seed)
    if (ratio := arguments.query_ratio) is not None:
        rows = hide_cells(rows, np.arange(count), (ratio, ratio), seed + 2**40)
    batches = [(rows[start : start + BATCH], {}) for start in range(0, count, BATCH)]  # type: ignore[var-annotated]
    write_batches(arguments.output, model.variables, batches)
    print(f"wrote {count} rows to {arguments.output}")
