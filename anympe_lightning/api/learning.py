"""Learn and repair models from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import PathLike
from anympe_lightning.formats.tables.column_kinds import Rules, as_texts
from anympe_lightning.formats.tables.estimates import Estimates, read_estimates
from anympe_lightning.formats.tables.training_rows import (
    Table,
    read_training_rows,
    rows_over,
    table_name,
)
from anympe_lightning.learning import families
from anympe_lightning.models.base import Model
from anympe_lightning.models.cutset import CutsetNetwork
from anympe_lightning.runtime.compiled import Array

if TYPE_CHECKING:
    import pandas as pd

    from anympe_lightning.learning.refinement import Refined

LARGEST_LAMBDA = 1e12


def learn(
    family: str,
    rows: Table,
    *,
    seed: int = 0,
    id_columns: Sequence[str] = (),
    header: int | None = None,
    columns: Mapping[str, str] | None = None,
    exact_labels: bool = False,
    unknown: Sequence[str] | None = None,
    show_progress: bool = False,
    **options: Any,
) -> Model:
    """Learn a model from rows, as `anympe learn` does.

    Args:
        family: "circuit", "spn" or "made"; or, for columns of two labels, "clt" (a Chow-Liu tree),
            "cn" (a cutset network) or "mcn" (a mixture of those).
        rows: a frame, a [rows, variables] array, a file or a dataset's name. A frame
            gives the same model as its CSV, and its index is ignored. An array of numbers holds
            state indices, with -1 or NaN for unknown.
        seed: the same seed and rows give the same model.
        id_columns: columns to leave out, besides one named `id`.
        header: the line of a CSV's header, or 0 if it has none. By default it is looked for.
        columns: how to read these columns: "label", "number", or "keep" to leave one out.
        exact_labels: texts that differ only in case or number format are different labels.
        unknown: the texts that mean unknown, in place of NA, ? and the like.
        show_progress: report on standard error.
        **options: the family's own. circuit: `states`, `trees` and `steps`. spn: `min_rows`. made:
            `hidden` (the units of each layer), `max_epochs`, and `validation` (given as `rows` is).
            cn: `depth`. mcn: `depth` and `components`.

    Returns:
        A model whose variables have the columns' names, and their labels in sorted order.

    Example:
        >>> import pandas as pd
        >>> days = pd.DataFrame({"rain": ["no", "no", "yes"], "wet": ["no", "yes", "yes"]})
        >>> model = learn("clt", days)
        >>> model.variables.names
        ('rain', 'wet')
        >>> model.log_score(days).round(2).tolist()
        [-1.2, -1.2, -1.32]
    """
    rules = Rules.of(id_columns, columns, exact_labels, unknown)
    return learn_with_rows(family, rows, seed, rules, header, show_progress, options)[0]


def learn_with_rows(
    family: str,
    source: Table,
    seed: int,
    rules: Rules,
    header: int | None,
    show_progress: bool,
    options: dict[str, Any],
) -> tuple[Model, Array]:
    """`learn`, and the [rows, variables] state indices that it learned from."""
    family = families.family_named(family)
    options, seed = families.checked_options(family, options), families.whole_number("seed", seed)
    header = None if header is None else families.whole_number("header", header)
    rules = replace(rules, prefer_labels=family != "circuit")
    variables, rows = read_training_rows(source, rules, header)
    if "validation" in options:
        options["validation"] = rows_over(variables, options["validation"], rules.id_columns)
    with located(table_name(source)):
        model = families.learn_family(family, variables, rows, show_progress, seed=seed, **options)
    return model, rows


def refine(
    model: Model,
    estimates: "PathLike | pd.DataFrame",
    *,
    validation: "Table | None" = None,
    lambda1: float | None = None,
    lambda2: float | None = None,
    id_columns: Sequence[str] = (),
    objective: str | None = None,
) -> Model:
    """Move a model's tables towards estimates of pairs of variables, as `anympe refine` does.

    Args:
        model: a "clt", "cn" or "mcn" from `learn`. It is left as it is.
        estimates: a frame or a CSV with the columns first, second, p00, p01, p10, p11 and
            optionally weight. p01 is Pr(first = its first label, second = its second label). For
            one variable, leave `second` empty and give two probabilities.
        validation: rows, in any form that `learn` takes, on which to choose the objective and weights.
        lambda1: the paper's weight of the estimates; 1 by default.
        lambda2: its weight of staying close to `model`; by default 0.05 × `lambda1` × the mean
            number of estimates on a variable.
        id_columns: columns of `validation` to leave out.
        objective: "weighed" sets the weights from the noise in the estimates. It is the default,
            unless a lambda is given, which means "paper".

    Returns:
        A model of the same structure; `model` itself if nothing beat it on `validation`.

    Example:
        >>> import numpy as np, pandas as pd
        >>> model = learn("clt", pd.DataFrame({"rain": ["no", "yes"], "wet": ["no", "yes"]}))
        >>> columns = ["first", "second", "p00", "p01", "p10", "p11"]
        >>> estimates = pd.DataFrame([["rain", "wet", 0.7, 0.1, 0.05, 0.15]], columns=columns)
        >>> repaired = refine(model, estimates, lambda2=0.001)
        >>> np.exp(repaired.log_score([[0, 0], [0, 1], [1, 0], [1, 1]])).round(2).tolist()
        [0.7, 0.1, 0.05, 0.15]
    """
    settings = validation, lambda1, lambda2, id_columns, objective
    return refine_with_report(model, estimates, *settings)[0].model


def refine_with_report(
    model: Model,
    source: "PathLike | pd.DataFrame",
    validation: "Table | None",
    lambda1: float | None,
    lambda2: float | None,
    id_columns: Sequence[str],
    objective: str | None,
) -> tuple["Refined", Estimates]:
    """`refine`, with what changed and the estimates as they were read."""
    from anympe_lightning.learning import refinement  # SciPy's optimisers are slow to import

    network = refinable(model)
    lambda1, lambda2 = _weight("lambda1", lambda1), _weight("lambda2", lambda2)
    estimates, rows = read_estimates(source, network.variables), None
    if validation is not None:
        rows = rows_over(network.variables, validation, as_texts(id_columns))
    return refinement.refine(network, estimates, lambda1, lambda2, rows, objective), estimates


def refinable(model: Model) -> CutsetNetwork:
    if not isinstance(model, CutsetNetwork):
        found = model.kind if isinstance(model, Model) else type(model).__name__
        raise InputError(f"expected a model from `anympe learn clt|cn|mcn`, found a {found}")
    return model


def _weight(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= LARGEST_LAMBDA):
        raise InputError(f"{name}: expected a number from 0 to {LARGEST_LAMBDA:g}, found {value!r}")
    return None if value is None else float(value)
