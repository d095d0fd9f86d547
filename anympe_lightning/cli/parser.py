"""The commands and their flags."""

from argparse import ArgumentParser
from typing import Any

from anympe_lightning.solvers import METHODS

SOLVER_OPTIONS = ("seed", "time_limit", "start", "memory_budget_mb", "enumeration_limit")
SETTINGS_HELP = (
    "Any setting of a config is also a flag, such as --data.query_ratio 0.5 or "
    "--trainer.devices 2. Flags override config files, which override the checkpoint."
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="anympe", description="Find the most probable completion of rows with missing cells."
    )
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="")
    _add_training(commands)
    solve = _command(commands, "solve", "solve.solve", "answer queries with no trained network")
    solve.add_argument("model", metavar="MODEL")
    solve.add_argument("queries", nargs="?", metavar="QUERIES", help="default: no evidence")
    _add_answering(solve)
    demo = _command(commands, "demo", "demo.demo", "train on digits and compare the methods")
    demo.add_argument("--output", default="runs/demo", metavar="DIR", help="default: runs/demo")
    demo.add_argument("--samples", type=int, default=8192, help="training queries; default: 8192")
    return parser


def _command(commands: Any, name: str, handler: str, purpose: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def _add_configs(parser: ArgumentParser) -> None:
    parser.epilog = SETTINGS_HELP
    parser.add_argument(
        "--config", "-c", action="append", default=[], metavar="YAML", help="may be repeated"
    )


def _add_training(commands: Any) -> None:
    fit = _command(commands, "fit", "training.fit", "train a student for a model")
    fit.add_argument("--model_file", metavar="MODEL", help="the model to train for")
    fit.add_argument("--run_dir", metavar="DIR", help="gets the checkpoint, config and metrics")
    fit.add_argument("--data.train", metavar="ROWS", help="default: rows sampled from the model")
    fit.add_argument("--ckpt_path", metavar="CKPT", help="resume from this checkpoint")
    predict = _command(commands, "predict", "training.predict", "answer queries from a checkpoint")
    predict.add_argument("--queries", required=True, help="rows with empty cells for the unknowns")
    _add_answering(predict)
    validate = _command(commands, "validate", "training.evaluate", "score validation queries")
    test = _command(commands, "test", "training.evaluate", "score test queries")
    for parser in (predict, validate, test):
        parser.add_argument("--ckpt_path", required=True, metavar="CKPT")
    for parser in (fit, predict, validate, test):
        _add_configs(parser)
        parser.add_argument("--print_config", action="store_true", help="print the config and stop")


def _add_answering(parser: ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="ANSWERS")
    parser.add_argument("--method", choices=METHODS, help="default: auto")
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--start", choices=METHODS, metavar="METHOD", help="search from its answers"
    )
    parser.add_argument(
        "--memory_budget_mb", type=float, help="for one query's tables; default: 1024"
    )
    parser.add_argument(
        "--enumeration_limit", type=int, help="for auto on neural models; default: 1024"
    )
    parser.add_argument(
        "--time_limit", type=float, help="seconds a query; without it answers are repeatable"
    )
    parser.add_argument(
        "--id_column", action="append", default=[], metavar="NAME", help="carry it to the answers"
    )
