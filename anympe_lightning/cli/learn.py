"""`learn`: a model from rows."""

from argparse import Namespace

from anympe_lightning.api.learning import learn_with_rows
from anympe_lightning.formats.model_files import require_model_name, save_model
from anympe_lightning.learning.families import OPTIONS, model_suffix

SCORED = 20_000


def learn(arguments: Namespace) -> None:
    family = arguments.family
    require_model_name(arguments.output, [model_suffix(family)])
    model, rows = learn_with_rows(
        family,
        arguments.rows,
        arguments.seed,
        arguments.id_column,
        arguments.header,
        show_progress=True,
        options={name: getattr(arguments, name) for name in OPTIONS[family]},
    )
    save_model(model, arguments.output)
    print(
        f"wrote {arguments.output}: {len(model.variables)} variables, {len(rows)} rows, "
        f"mean log score {model.log_score(rows[:SCORED]).mean():.4f}"
    )
