"""`refine`: repair a model from local estimates, and say what changed."""

from argparse import Namespace

import numpy as np

from anympe_lightning.api.learning import refinable, refine_with_report
from anympe_lightning.core.errors import located
from anympe_lightning.formats.model_files import load_model, require_model_name, save_model
from anympe_lightning.formats.tables.estimates import Estimates
from anympe_lightning.learning import refinement

SHOWN = 5


def refine(arguments: Namespace) -> None:
    model = load_model(arguments.model)
    with located(arguments.model):
        refinable(model)
    require_model_name(arguments.output, [".json"])
    result, estimates = refine_with_report(
        model,
        arguments.estimates,
        arguments.validation or None,
        arguments.lambda1,
        arguments.lambda2,
        arguments.id_column,
        arguments.objective,
    )
    save_model(result.model, arguments.output)
    if result.model is model:
        print("no weights improved on the validation rows, so the model is unchanged")
    weights = ", lambda1 {:g}, lambda2 {:g}".format(*result.lambdas) if result.lambdas else ""
    noise = "" if result.noise is None else f", which disagree as if by noise of {result.noise:.3f}"
    print(f"{len(estimates.first)} estimates{weights}{noise}")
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
