"""UAI model files, and their `.LG` form whose entries are natural logarithms."""

import warnings

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.errors import located
from anympe_lightning.core.files import PathLike, format_suffix, whole_text, writing
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.bayesian import warn_unless_bayesian
from anympe_lightning.formats.models.network_tables import is_bayesian, log_tables, plain_table
from anympe_lightning.formats.tokens import Tokens
from anympe_lightning.models.factor.model import FactorNetwork


def write_uai(path: PathLike, network: FactorNetwork) -> None:
    variables, tables, bayesian = network.variables, log_tables(network), is_bayesian(network)
    if format_suffix(path) != ".lg":
        with located(path):
            tables = list(map(plain_table, tables))
    if variables != Variables(variables.sizes):
        other = ".bif keeps them" if bayesian else "only .bif keeps them, for a Bayesian network"
        warnings.warn(
            f"{path}: this format has no names or labels, so variables and states will be read "
            f"back by number; {other}",
            stacklevel=3,
        )
    with writing(path) as file:
        print("BAYES" if bayesian else "MARKOV", len(variables), sep="\n", file=file)
        print(*variables.sizes.tolist(), file=file)
        print(len(tables), file=file)
        for scope in network.scopes:
            print(len(scope), *scope, file=file)
        for table in tables:
            rows = (" ".join(map(repr, row)) for row in table.tolist())
            print("", table.size, "\n".join(rows), sep="\n", file=file)


def read_uai(path: PathLike) -> FactorNetwork:
    logarithms = format_suffix(path) == ".lg"
    with whole_text(path) as text:
        tokens = Tokens(text)
        header = tokens.word("MARKOV or BAYES")
        if header.upper() not in ("MARKOV", "BAYES"):
            raise tokens.error(f"expected MARKOV or BAYES, found {header[:40]!r}")
        count = tokens.integer("the number of variables", 1, limits.VARIABLES)
        sizes = [tokens.integer(f"the state count of x{v}", 1, limits.STATES) for v in range(count)]
        variables = Variables(sizes)
        scopes, table_sizes = _read_scopes(tokens, sizes)
        tables = [np.empty(0)]
        for factor, size in enumerate(table_sizes):
            found = tokens.integer(f"the size of table {factor}")
            if found != size:
                raise tokens.error(f"expected {size} entries in table {factor}, found {found}")
            least = -np.inf if logarithms else 0
            tables.append(tokens.numbers(size, f"entries of table {factor}", least))
        if tokens.remaining:
            warnings.warn(
                f"{path}: ignored {tokens.remaining} tokens after the last table", stacklevel=2
            )
        values = np.concatenate(tables)
        with np.errstate(divide="ignore"):
            network = FactorNetwork(variables, scopes, values if logarithms else np.log(values))
        if header.upper() == "BAYES":
            warn_unless_bayesian(path, network)
        return network


def _read_scopes(tokens: Tokens, sizes: list[int]) -> tuple[list[list[int]], list[int]]:
    scopes, table_sizes, entries = [], [], 0
    for factor in range(tokens.integer("the number of factors", 0, limits.TABLE_ENTRIES)):
        scope, size = [], 1
        for _ in range(tokens.integer(f"the size of scope {factor}", 0, len(sizes))):
            scope.append(tokens.integer(f"a variable of scope {factor}", 0, len(sizes) - 1))
            size *= sizes[scope[-1]]
            if entries + size > limits.TABLE_ENTRIES:
                raise tokens.error(
                    f"table {factor} takes the model past the limit of "
                    f"{limits.TABLE_ENTRIES:,} table entries"
                )
        if len(set(scope)) < len(scope):
            raise tokens.error(f"scope {factor} names a variable twice")
        scopes.append(scope)
        table_sizes.append(size)
        entries += size
    return scopes, table_sizes
