"""`fit`, `validate`, `test` and `predict`."""

from argparse import Namespace
from dataclasses import asdict

from omegaconf import OmegaConf

from anympe_lightning.config.merging import Layer, file_layer, flag_layer, flag_layers
from anympe_lightning.runs import fit as fitting
from anympe_lightning.runs import predict as predicting
from anympe_lightning.runs.configure import configure
from anympe_lightning.solvers.settings import SOLVER_OPTIONS

_NAMED_FLAGS = (
    "model_file",
    "run_dir",
    "data.train",
    "method",
    "sum_out",
    "map_variables",
    *SOLVER_OPTIONS,
)


def _layers(arguments: Namespace) -> list[Layer]:
    layers = [*map(file_layer, arguments.config), *flag_layers(arguments.settings)]
    for flag in _NAMED_FLAGS:
        if (value := getattr(arguments, flag, None)) is not None:
            layers.append(flag_layer(flag, value))
    if arguments.id_column and arguments.command != "predict":
        layers.append(Layer("--id_column", {"data": {"id_columns": arguments.id_column}}))
    if arguments.print_config:
        merged, _ = configure(layers, arguments.ckpt_path, arguments.command == "fit")
        print(OmegaConf.to_yaml(asdict(merged.config)), end="")
        raise SystemExit(0)
    return layers


def fit(arguments: Namespace) -> None:
    if checkpoint := fitting.fit(_layers(arguments), arguments.ckpt_path):
        print(f"wrote {checkpoint}")


def evaluate(arguments: Namespace) -> None:
    fitting.evaluate(arguments.command, _layers(arguments), arguments.ckpt_path)


def predict(arguments: Namespace) -> None:
    job = predicting.predict(
        _layers(arguments),
        arguments.ckpt_path,
        arguments.queries,
        arguments.output,
        arguments.id_column,
        arguments.unseen,
        arguments.evidence,
    )
    if job and job.output:
        print(job.summary())
