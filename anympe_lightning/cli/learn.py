"""`learn`: a model from rows."""

import json
from argparse import Namespace

from anympe_lightning.compiled import Array
from anympe_lightning.errors import InputError, located
from anympe_lightning.formats.datasets import resolve_rows
from anympe_lightning.formats.files import format_suffix, require_writable, writing
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.training_rows import complete_rows, read_training_rows
from anympe_lightning.variables import Variables


def require_model_name(output: str, suffix: str) -> None:
    """Readers go by the name, so a wrong one would make a file that does not open."""
    if format_suffix(output) != suffix or (
        suffix != ".json" and not output.lower().endswith(suffix)
    ):
        raise InputError(f"{output}: expected a name that ends in {suffix}")
    require_writable(output)


def learn(arguments: Namespace) -> None:
    require_model_name(arguments.output, ".safetensors" if arguments.family == "made" else ".json")
    variables, rows = read_training_rows(arguments.rows, arguments.id_column, arguments.seed)
    {"spn": _spn, "made": _made}.get(arguments.family, _cutset)(arguments, variables, rows)
    mean = load_model(arguments.output).log_score(rows).mean()
    print(
        f"wrote {arguments.output}: {len(variables)} variables, {len(rows)} rows, "
        f"mean log score on them {mean:.4f}"
    )


def _validation(arguments: Namespace, variables: Variables) -> Array | None:
    if arguments.validation is None:
        return None
    return complete_rows(
        resolve_rows(arguments.validation, "valid"), variables, arguments.id_column
    )


def _spn(arguments: Namespace, variables: Variables, rows: Array) -> None:
    from anympe_lightning.learning.spn import learn_spn

    document = learn_spn(rows, variables, arguments.seed, arguments.min_rows)
    with writing(arguments.output) as file:
        json.dump(document, file)


def _made(arguments: Namespace, variables: Variables, rows: Array) -> None:
    from anympe_lightning.formats.made import write_made
    from anympe_lightning.training.made import learn_made

    validation = _validation(arguments, variables)
    with located(arguments.rows):
        made = learn_made(
            rows, variables, validation, arguments.hidden, arguments.max_epochs, arguments.seed
        )
    write_made(arguments.output, made)


def _cutset(arguments: Namespace, variables: Variables, rows: Array) -> None:
    from anympe_lightning.formats.cutset import write_cutset
    from anympe_lightning.learning.cutset import learn_cutset

    depth, components = (getattr(arguments, name, None) for name in ("depth", "components"))
    with located(arguments.rows):
        model = learn_cutset(arguments.family, rows, variables, depth, components, arguments.seed)
    write_cutset(arguments.output, model)
