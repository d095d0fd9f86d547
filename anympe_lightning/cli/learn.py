"""`learn`: a model from rows."""

from argparse import Namespace

from anympe_lightning.core.errors import InputError, located
from anympe_lightning.core.files import format_suffix, require_writable
from anympe_lightning.formats.model_files import load_model
from anympe_lightning.formats.tables.datasets import resolve_rows
from anympe_lightning.formats.tables.training_rows import complete_rows, read_training_rows
from anympe_lightning.learning.families import learn_to_file, model_suffix

_OPTIONS = ("seed", "min_rows", "hidden", "max_epochs", "validation", "depth", "components")
SCORED = 20_000


def require_model_name(output: str, suffix: str) -> None:
    """Readers go by the name, so a wrong one would make a file that does not open."""
    if format_suffix(output) != suffix or (
        suffix != ".json" and not output.lower().endswith(suffix)
    ):
        raise InputError(f"{output}: expected a name that ends in {suffix}")
    require_writable(output)


def learn(arguments: Namespace) -> None:
    require_model_name(arguments.output, model_suffix(arguments.family))
    variables, rows = read_training_rows(
        arguments.rows, arguments.id_column, arguments.seed, arguments.header
    )
    options = {
        name: value for name in _OPTIONS if (value := getattr(arguments, name, None)) is not None
    }
    if "validation" in options:
        path = resolve_rows(arguments.validation, "valid")
        options["validation"] = complete_rows(path, variables, arguments.id_column)
    with located(arguments.rows):
        learn_to_file(arguments.family, variables, rows, arguments.output, **options)
    mean = load_model(arguments.output).log_score(rows[:SCORED]).mean()
    print(
        f"wrote {arguments.output}: {len(variables)} variables, {len(rows)} rows, "
        f"mean log score {mean:.4f}"
    )
