"""BIF Bayesian networks, with their names and labels."""

import re
from itertools import product

import numpy as np

from anympe_lightning.core import limits
from anympe_lightning.core.cells import Lookup
from anympe_lightning.core.errors import InputError, listing, located
from anympe_lightning.core.files import PathLike, whole_text, writing
from anympe_lightning.formats.models.bayesian import NamedNetwork, unsupported
from anympe_lightning.formats.models.bif_spelling import quoted_bif
from anympe_lightning.formats.models.network_tables import is_bayesian, log_tables, plain_table
from anympe_lightning.formats.tokens import Tokens
from anympe_lightning.models.factor.model import FactorNetwork
from anympe_lightning.runtime.compiled import Array

# The group holds what is no comment, even with a URL's two slashes in it.
_COMMENT = re.compile(r'("[^"\n]*"|\bproperty[ \t][^;"{\n]*)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_WORD = re.compile(r'"[^"\n]*"|[{}()\[\];|]|[^\s{}()\[\];|,"]+')
_NEEDS_QUOTES = re.compile(r"^$|[\s{}()\[\];|,]|//|/\*")


def write_bif(path: PathLike, network: FactorNetwork) -> None:
    with located(path):
        if not is_bayesian(network):
            raise InputError(
                "BIF holds a Bayesian network: one table for each variable, with rows that sum to "
                "1, and no cycle. Save this network as .uai or .LG"
            )
        names = list(map(_written, network.variables.names))
        labels = [list(map(_written, states)) for states in network.variables.labels]
        tables = list(map(plain_table, log_tables(network)))
    with writing(path) as file:
        file.write("network unknown {\n}\n")
        for name, states in zip(names, labels, strict=True):
            declared = f"type discrete [ {len(states)} ] {{ {', '.join(states)} }};"
            file.write(f"variable {name} {{\n  {declared}\n}}\n")
        for (*parents, child), table in zip(network.scopes, tables, strict=True):
            given = " | " + ", ".join(names[parent] for parent in parents) if parents else ""
            file.write(f"probability ( {names[child]}{given} ) {{\n")
            conditions = product(*(labels[parent] for parent in parents))
            for condition, row in zip(conditions, table.tolist(), strict=True):
                start = f"({', '.join(condition)})" if parents else "table"
                file.write(f"  {start} {', '.join(map(repr, row))};\n")
            file.write("}\n")


def _written(text: str) -> str:
    if '"' in text or "\n" in text or text == "|":
        raise InputError(
            f"BIF cannot hold the name or label {text!r}. Rename it, or save the network as .uai, "
            "which holds the tables alone"
        )
    return f'"{text}"' if _NEEDS_QUOTES.search(text) else text


def read_bif(path: PathLike) -> FactorNetwork:
    with whole_text(path) as text:
        plain = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
        return _Parser(Tokens(quoted_bif(plain), _WORD)).network().built(path)


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.read = tokens, NamedNetwork()
        self.labels = self.read.labels

    def network(self) -> NamedNetwork:
        while self.tokens.remaining:
            block = self._expect("network", "variable", "probability")
            if block == "network":
                self._until("}")
            else:
                self._variable() if block == "variable" else self._probability()
        return self.read

    def _expect(self, *choices: str) -> str:
        word = self.tokens.word(" or ".join(choices))
        if word.lower() not in choices:
            raise self.tokens.error(f"expected {' or '.join(choices)}, found {word[:40]!r}")
        return word.lower()

    def _until(self, end: str) -> list[str]:
        words = []
        while (word := self.tokens.word(repr(end))) != end:
            words.append(word.strip('"'))
        return words

    def _variable(self) -> None:
        name = " ".join(self._until("{"))
        if name in self.labels:
            raise self.tokens.error(f"the variable {name!r} is declared twice")
        while (entry := self._expect("type", "property", "}")) != "}":
            if entry == "type":
                if (kind := self.tokens.word("discrete")).lower() != "discrete":
                    raise unsupported(kind, name)
                self._expect("[")
                count = self.tokens.integer(f"the state count of {name}", 1, limits.STATES)
                self._expect("]")
                self._expect("{")
                self.labels[name] = self._until("}")
                if len(set(self.labels[name])) != count or len(self.labels[name]) != count:
                    found = listing(self.labels[name])
                    raise self.tokens.error(f"expected {count} distinct states of {name}: {found}")
            self._until(";")
        if name not in self.labels:
            raise self.tokens.error(f"expected a type for {name}")

    def _probability(self) -> None:
        self._expect("(")
        names = [word for word in self._until(")") if word != "|"]
        child, *parents = names or [""]
        try:
            shape = self.read.shape(child, parents)
        except InputError as error:
            raise self.tokens.error(str(error)) from None
        self._expect("{")
        self.read.add_table(child, parents, self._table(child, parents, shape))

    def _table(self, child: str, parents: list[str], shape: list[int]) -> Array:
        table, default = np.full(shape, np.nan), np.nan
        lookups, what = [Lookup(self.labels[name]) for name in parents], f"probabilities of {child}"
        while (entry := self._expect("(", "table", "default", "property", "}")) != "}":
            if entry == "property":
                self._until(";")
                continue
            if entry == "table":  # here the child changes slowest
                values = self.tokens.numbers(table.size, what, 0)
                table = np.moveaxis(values.reshape(shape[-1], *shape[:-1]), 0, -1)
            elif entry == "default":
                default = self.tokens.numbers(shape[-1], what, 0)  # type: ignore[assignment]
            else:
                labels = self._until(")")
                row = tuple(map(Lookup.find, lookups, labels))
                if len(labels) != len(parents) or None in row or not np.isnan(table[row]).all():
                    raise self.tokens.error(
                        f"expected new states of ({listing(parents)}), found ({listing(labels)})"
                    )
                table[row] = self.tokens.numbers(shape[-1], what, 0)
            self._expect(";")
        table = np.where(np.isnan(table), default, table)
        if np.isnan(table).any():
            states = np.argwhere(np.isnan(table))[0]
            labels = [
                self.labels[name][state] for name, state in zip(parents, states, strict=False)
            ]
            raise self.tokens.error(f"expected {what} given ({listing(labels)})")
        return table
