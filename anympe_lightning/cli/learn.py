"""`learn`: a model from rows."""

from argparse import Namespace

from anympe_lightning.api.learning import learn_with_rows
from anympe_lightning.cli.tables import rules_of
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
        rules_of(arguments),
        arguments.header,
        show_progress=True,
        options={name: getattr(arguments, name) for name in OPTIONS[family]},
    )
    save_model(model, arguments.output)
    scored = rows[:SCORED]
    if model.autoregressive:  # which cannot sum holes out
        scored = scored[(scored >= 0).all(1)]
    score = f", mean log score {model.log_score(scored).mean():.4f}" if len(scored) else ""
    print(f"wrote {arguments.output}: {len(model.variables)} variables, {len(rows)} rows{score}")
