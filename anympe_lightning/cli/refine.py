"""`refine`: repair a model from local estimates, and say what changed."""

from argparse import Namespace

import numpy as np

from anympe_lightning.cli.learn import require_model_name
from anympe_lightning.core.errors import InputError
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.models.cutset import write_cutset
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.estimates import Estimates, read_estimates
from anympe_lightning.formats.tables.training_rows import complete_rows
from anympe_lightning.learning import refinement
from anympe_lightning.models.cutset import CutsetNetwork

SHOWN = 5


def refine(arguments: Namespace) -> None:
    model = load_model(arguments.model)
    if not isinstance(model, CutsetNetwork):
        raise InputError(
            f"{arguments.model}: expected a model from `anympe learn clt|cn|mcn`, found a {model.kind}"
        )
    require_model_name(arguments.output, ".json")
    estimates, validation = read_estimates(arguments.estimates, model.variables), None
    if arguments.validation:
        validation = complete_rows(
            resolve_rows(arguments.validation, "valid"), model.variables, arguments.id_column
        )
    result = refinement.refine(model, estimates, arguments.lambda1, arguments.lambda2, validation)
    write_cutset(arguments.output, result.model)
    if result.model is model:
        print("no weights improved on the validation rows, so the model is unchanged")
    lambda1, lambda2 = result.lambdas
    print(f"{len(estimates.first)} estimates, lambda1 {lambda1:g}, lambda2 {lambda2:g}")
    print(f"{'':<36}{'before':>16}{'after':>16}")
    for name, values in {
        "objective": result.objective,
        "fit (mean KL from the estimates)": result.divergence,
        "validation log-likelihood": result.validation,
    }.items():
        if values:
            print(f"{name:<36}{values[0]:>16.5f}{values[1]:>16.5f}")
    _print_disagreements(estimates, result)
    print(f"wrote {arguments.output}")


def _print_disagreements(estimates: Estimates, result: refinement.Refined) -> None:
    names, apart = result.model.variables.names, refinement.divergences(estimates, result.tables)
    print("the estimates that the result disagrees with most (p00 p01 p10 p11):")
    for index in np.argsort(-apart)[:SHOWN]:
        pair = ", ".join(
            dict.fromkeys(names[side[index]] for side in (estimates.first, estimates.second))
        )
        given, found = (
            " ".join(f"{p:.3f}" for p in t[index]) for t in (estimates.tables, result.tables)
        )
        print(
            f"  line {estimates.lines[index]} ({pair}): "
            f"given {given}, now {found}, KL {apart[index]:.4f}"
        )
