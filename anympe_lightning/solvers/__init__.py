"""One function a method, all with the signature `options.Solver`."""

from importlib import import_module
from typing import TYPE_CHECKING

from anympe_lightning.core.errors import InputError, listing

if TYPE_CHECKING:
    from anympe_lightning.solvers.options import Solver

# Imported on use, so that `--help` loads nothing and the compiled solvers need no torch.
METHODS = {
    "auto": "auto.auto",
    "single_pass": "neural.single_pass",
    "itself": "neural.itself",
    "itself_per_query": "neural.itself_per_query",
    "beam": "autoregressive.beam.beam",
    "max": "circuit.baselines.max_product",
    "max_deeprob": "circuit.baselines.max_deeprob",
    "ml": "circuit.baselines.ml",
    "seq": "circuit.baselines.seq",
    "hill_climb": "hill_climb.hill_climb",
    "exact": "exact.exact",
    "aobb": "factor.aobb.aobb",
    "toulbar2": "factor.toulbar2.toulbar2",
}


def find_solver(method: str) -> "Solver":
    if method not in METHODS:
        raise InputError(f"expected a method among {listing(METHODS, 20)}, found {method!r}")
    module, function = METHODS[method].rsplit(".", 1)
    return getattr(import_module(f"{__name__}.{module}"), function)
