"""`fit`, `validate`, `test` and `predict`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from omegaconf import OmegaConf

from anympe_lightning.cli.parser import SOLVER_OPTIONS
from anympe_lightning.config.merging import Layer, file_layer, flag_layers
from anympe_lightning.runs import stages as runs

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
        value: Any = getattr(arguments, flag, None)
        if value is not None:
            for key in reversed(flag.split(".")):
                value = {key: value}
            layers.append(Layer(f"--{flag}", value))
    if arguments.id_column and arguments.command != "predict":
        layers.append(Layer("--id_column", {"data": {"id_columns": arguments.id_column}}))
    if arguments.print_config:
        merged, _ = runs.configure(layers, arguments.ckpt_path, arguments.command == "fit")
        print(OmegaConf.to_yaml(asdict(merged.config)), end="")
        raise SystemExit(0)
    return layers


def fit(arguments: Namespace) -> None:
    if checkpoint := runs.fit(_layers(arguments), arguments.ckpt_path):
        print(f"wrote {checkpoint}")


def evaluate(arguments: Namespace) -> None:
    runs.evaluate(arguments.command, _layers(arguments), arguments.ckpt_path)


def predict(arguments: Namespace) -> None:
    job = runs.predict(
        _layers(arguments),
        arguments.ckpt_path,
        arguments.queries,
        arguments.output,
        arguments.id_column,
    )
    if job:
        print(job.summary())
