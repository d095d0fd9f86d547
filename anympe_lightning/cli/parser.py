"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from anympe_lightning import __version__
from anympe_lightning.solvers import METHODS
from anympe_lightning.solvers.settings import SolverSettings

SETTINGS_HELP = (
    "Any setting of a config is also a flag, such as --data.query_ratio 0.5 or "
    "--trainer.devices 2. Flags override config files, which override the checkpoint."
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="anympe", description="Find the most probable completion of rows with missing cells."
    )
    parser.add_argument("--version", action="version", version=f"anympe-lightning {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="")
    _add_imputing(commands)
    _add_training(commands)
    solve = _command(commands, "solve", "solve.solve", "answer queries with no trained student")
    solve.add_argument("model", metavar="MODEL")
    solve.add_argument("queries", nargs="?", metavar="QUERIES", help="default: no evidence")
    _add_answering(solve)
    info = _command(
        commands, "info", "info.info", "list a model's kind, size, variables and states"
    )
    info.add_argument("model", metavar="MODEL")
    _add_learning(commands)
    _add_refining(commands)
    _add_data(commands)
    benchmark = _command(
        commands, "benchmark", "benchmark.benchmark", "run an experiment and report it"
    )
    _add_configs(benchmark)
    benchmark.add_argument("--output", required=True, metavar="DIR")
    benchmark.add_argument(
        "--processes", type=_COUNT, default=1, help="share the cores between these"
    )
    benchmark.add_argument(
        "--shard", metavar="INDEX/COUNT", help="default: from a SLURM array, if any"
    )
    demo = _command(commands, "demo", "demo.demo", "train on digits and compare the methods")
    demo.add_argument("--output", default="runs/demo", metavar="DIR", help="default: runs/demo")
    demo.add_argument(
        "--samples", type=_COUNT, default=8192, help="training queries; default: 8192"
    )
    return parser


def _command(commands: Any, name: str, handler: str, purpose: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    parser.add_argument(
        "--data_dir", metavar="DIR", help="read datasets named like nltcs from here"
    )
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
    _add_marginal_map(fit)
    predict = _command(commands, "predict", "training.predict", "answer queries from a checkpoint")
    predict.add_argument("--queries", help="rows with empty cells for the unknowns")
    _add_answering(predict)
    validate = _command(commands, "validate", "training.evaluate", "score validation queries")
    test = _command(commands, "test", "training.evaluate", "score test queries")
    for parser in (predict, validate, test):
        parser.add_argument("--ckpt_path", required=True, metavar="CKPT")
    for parser in (fit, validate, test):
        _add_id_column(parser, "leave this column of the rows out")
    for parser in (fit, predict, validate, test):
        _add_configs(parser)
        parser.add_argument("--print_config", action="store_true", help="print the config and stop")


def _add_answering(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="ANSWERS", help="default, or -: standard output")
    parser.add_argument(
        "--evidence",
        action="append",
        default=[],
        metavar="NAME=STATE",
        help="for every query; may be repeated. STATE may be low|mid, or yes:0.8|no:0.2",
    )
    parser.add_argument("--method", type=str.lower, choices=METHODS, help="default: auto")
    for entry in fields(SolverSettings):
        about, choices = entry.metadata["about"], entry.metadata.get("choices")
        if entry.type is bool:
            parser.add_argument(f"--{entry.name}", action="store_true", default=None, help=about)
            continue
        parser.add_argument(
            f"--{entry.name}",
            type=str.lower if choices else int if entry.type in (int, int | None) else float,
            choices=choices,
            metavar="METHOD" if choices else None,
            help=about if entry.default is None else f"{about}; default: {entry.default}",
        )
    _add_id_column(parser, "carry this column through to the answers")
    parser.add_argument(
        "--unseen",
        type=str.lower,
        choices=("error", "unknown"),
        default="error",
        help="what a label is that the model lacks; default: error",
    )
    _add_marginal_map(parser)


def _add_id_column(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--id_column", action="append", default=[], metavar="NAME", help=purpose)


def _add_marginal_map(parser: ArgumentParser) -> None:
    names = "names with commas, or a UAI .query file"
    parser.add_argument("--sum_out", metavar="NAMES", help=f"sum these out where unknown: {names}")
    parser.add_argument(
        "--map_variables", metavar="NAMES", help="fill only these; sum the rest out"
    )


def _number(kind: type, least: float, most: float = float("inf")) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= kind(text) <= most:
            span = f"from {least} " + ("up" if most == float("inf") else f"to {most}")
            raise ArgumentTypeError(f"expected a number {span}, found {text}")
        return kind(text)

    return number


_COUNT, _SEED = _number(int, 1), _number(int, 0, 2**32 - 1)


def _add_learning(commands: Any) -> None:
    learn = commands.add_parser("learn", help="learn a model from rows")
    families = learn.add_subparsers(title="families", dest="family", required=True)
    circuit = _command(
        families, "circuit", "learn.learn", "a mixture of hidden trees, for any table"
    )
    circuit.add_argument("--states", type=_COUNT, help="of a hidden variable; default: the best")
    circuit.add_argument("--trees", type=_COUNT, help="default: 6, or fewer if they are large")
    circuit.add_argument("--steps", type=_COUNT, help="of EM, for each tree; default: 48")
    spn = _command(families, "spn", "learn.learn", "a sum-product network, by DeeProb-kit")
    spn.add_argument("--min_rows", type=_COUNT, help="stop splitting below this many rows")
    made = _command(families, "made", "learn.learn", "a masked autoencoder")
    made.add_argument("--hidden", type=_COUNT, nargs="+", default=[512, 1024], metavar="UNITS")
    made.add_argument("--max_epochs", type=_COUNT, default=200)
    made.add_argument("--validation", metavar="ROWS", help="default: a tenth of the rows")
    clt = _command(families, "clt", "learn.learn", "a Chow-Liu tree")
    cn = _command(families, "cn", "learn.learn", "a cutset network")
    mcn = _command(families, "mcn", "learn.learn", "a mixture of cutset networks")
    mcn.add_argument("--components", type=_COUNT, help="default: 2 to 8, by the number of rows")
    for parser in (cn, mcn):
        parser.add_argument("--depth", type=_number(int, 0, 16), help="default: 1 to 4, likewise")
    for parser in (circuit, spn, made, clt, cn, mcn):
        parser.add_argument("rows", metavar="ROWS", help="a file, or a dataset's name")
        parser.add_argument("--output", required=True, metavar="MODEL")
        _add_table_reading(parser)


def _add_table_reading(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=_SEED, default=0)
    _add_id_column(parser, "learn nothing from this column")
    parser.add_argument(
        "--column",
        type=_column_kind,
        action="append",
        default=[],
        metavar="NAME=KIND",
        help="read this column as a label or a number, or keep it as it is",
    )
    parser.add_argument(
        "--exact_labels", action="store_true", help="do not merge Yes with yes, or 01 with 1"
    )
    parser.add_argument(
        "--unknown",
        action="append",
        metavar="MARKER",
        help="a text that means unknown, in place of NA, ? and the like; may be repeated",
    )
    parser.add_argument(
        "--header", type=_SEED, metavar="LINE", help="its line, or 0 for none; default: look for it"
    )


def _column_kind(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"expected NAME=label, NAME=number or NAME=keep, found {text}")
    return name, kind


def _add_imputing(commands: Any) -> None:
    impute = _command(commands, "impute", "impute.impute", "fill the holes of a table")
    impute.add_argument("table", metavar="TABLE", help="a CSV, TSV or Parquet file")
    impute.add_argument("--output", metavar="FILLED", help="may be the table itself")
    impute.add_argument(
        "--fill",
        type=str.lower,
        choices=("joint", "cell"),
        help="each row's most probable completion, or (the default) each cell's own best guess",
    )
    impute.add_argument(
        "--confidence",
        action="store_true",
        help="add each label's probability and number's interval",
    )
    impute.add_argument(
        "--check", action="store_true", help="hide known cells, and report how well they come back"
    )
    impute.add_argument("--save_model", metavar="MODEL", help="keep what was learned, as .json")
    impute.add_argument("--model", metavar="MODEL", help="fill by this model, and learn nothing")
    _add_table_reading(impute)


def _add_refining(commands: Any) -> None:
    refine = _command(commands, "refine", "refine.refine", "repair a model from local estimates")
    refine.add_argument("model", metavar="MODEL", help="from learn clt, cn or mcn")
    refine.add_argument(
        "estimates", metavar="ESTIMATES", help="first,second,p00,p01,p10,p11[,weight]"
    )
    refine.add_argument("--output", required=True, metavar="MODEL")
    refine.add_argument("--validation", metavar="ROWS", help="choose the weights on these rows")
    refine.add_argument(
        "--objective",
        type=str.lower,
        choices=("weighed", "paper"),
        help="default: weighed by the estimates' noise, or with a lambda the paper's",
    )
    weight = _number(float, 0, 1e12)
    refine.add_argument("--lambda1", type=weight, help="the weight of the estimates; default: 1")
    refine.add_argument("--lambda2", type=weight, help="the weight of staying close to the model")
    _add_id_column(refine, "leave this column of the validation rows out")


def _add_data(commands: Any) -> None:
    score = _command(commands, "score", "data.score", "print the mean log score of rows")
    score.add_argument("model", metavar="MODEL")
    score.add_argument("rows", metavar="ROWS", help="a file, or a dataset's name")
    _add_id_column(score, "leave this column out")
    sample = _command(commands, "sample", "data.sample", "draw rows, or make a query set")
    sample.add_argument("model", metavar="MODEL")
    sample.add_argument("--rows", type=_COUNT, required=True, metavar="N")
    sample.add_argument("--output", required=True, metavar="FILE")
    sample.add_argument(
        "--query_ratio",
        type=_number(float, 1e-9, 1),
        metavar="R",
        help="empty this share of each row",
    )
    sample.add_argument("--source", metavar="ROWS", help="take the rows from here, not the model")
    _add_id_column(sample, "leave this column of the source out")
    sample.add_argument("--one_chain", action="store_true", help="one Gibbs chain for all rows")
    sample.add_argument("--seed", type=_SEED, default=0)
