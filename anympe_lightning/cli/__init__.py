"""The `anympe` command. Each command imports what it needs only when it runs."""

import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module

from anympe_lightning.cli.parser import build_parser
from anympe_lightning.core.errors import InputError

_NO_MEMORY = ("out of memory", "can't allocate memory")
_TO_SAVE_MEMORY = {  # by the command's module
    "training": "Lower --data.batch_size (fit), --itself.group_size (predict), --student.hidden "
    "or --memory_budget_mb",
    "solve": "Lower --memory_budget_mb",
}
_INPUTS = (
    *("model", "queries", "table", "rows", "source", "estimates", "validation", "ckpt_path"),
    *("sum_out", "map_variables"),
)
_IN_PLACE = (
    *(("impute", "output", "table"), ("refine", "output", "model")),
    *(("solve", "output", "queries"), ("predict", "output", "queries")),
)
_WRITE_FOLDERS = ("benchmark", "demo")


def main(argv: Sequence[str] | None = None) -> None:
    try:
        _run(argv)
    except SystemExit as ending:
        parallel = sys.modules.get("anympe_lightning.runtime.parallel")
        if argv is None and parallel and parallel.has_abandoned_work():
            sys.stdout.flush()
            os._exit(ending.code if isinstance(ending.code, int) else 1)
        raise


@contextmanager
def _guarding_files(arguments: Namespace) -> Iterator[None]:
    from anympe_lightning.core.claims import claimed, require_apart

    given, command = vars(arguments), arguments.command
    outputs = [] if command in _WRITE_FOLDERS else ["output", "save_model"]
    if given.get("save_model") and given["save_model"] == given["output"]:
        raise InputError("expected different names for --output and --save_model")
    with ExitStack() as claims:
        for name in (name for name in outputs if given.get(name) not in (None, "-")):
            inputs = [given.get(key) for key in _INPUTS if (command, name, key) not in _IN_PLACE]
            require_apart(given[name], [*inputs, *given.get("config", ())])
            if command != "predict":  # only its first rank may claim the file
                claims.enter_context(claimed(given[name]))
        yield


@contextmanager
def _never_collected() -> Iterator[None]:
    """For imports in our own process: searching Lightning's objects for garbage takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    arguments, settings = parser.parse_known_args(argv)
    if settings and not hasattr(arguments, "config"):
        parser.error(f"unrecognized arguments: {' '.join(settings)}")
    arguments.settings = settings
    if arguments.data_dir:  # in the environment, so that every rank and every reader sees it
        os.environ["ANYMPE_DATA_DIR"] = arguments.data_dir
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may not have every letter of a user's labels
        sys.stdout.reconfigure(errors="backslashreplace")
    module, function = arguments.handler.split(".")
    try:
        with _guarding_files(arguments):
            with _never_collected() if argv is None else nullcontext():
                command = getattr(import_module(f"{__name__}.{module}"), function)
            command(arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not any(
            words in str(error) for words in _NO_MEMORY
        ):
            raise
        advice = _TO_SAVE_MEMORY.get(module, "Use a smaller table or model")
        print(f"error: out of memory. {advice}", file=sys.stderr)
        raise SystemExit(1) from None
    except BrokenPipeError:  # whoever read the answers, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
