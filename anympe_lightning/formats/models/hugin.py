"""Bayesian networks in Hugin's .net language."""

import re
from itertools import pairwise

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, whole_text
from anympe_lightning.formats.models.bayesian import NamedNetwork, unsupported
from anympe_lightning.formats.tokens import Tokens
from anympe_lightning.models.factor.model import FactorNetwork

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|%[^\n]*")
_WORD = re.compile(
    rf'{_STRING}|[{{}}=;|]|[^\s{{}}()=;|,"]+'
)  # parentheses only group, so are dropped
_OTHER_KINDS = ("continuous", "decision", "utility", "function", "instance", "temporal")


def read_hugin(path: PathLike) -> FactorNetwork:
    with whole_text(path) as text:
        tokens = Tokens(_COMMENT.sub(lambda found: found[1] or "", text), _WORD)
        network, potentials = NamedNetwork(), []
        while tokens.remaining:
            word = tokens.word("a node or a potential")
            if word == "discrete" or word == "}":
                continue
            if word in ("net", "class"):
                _until(tokens, "{")  # a class holds the nodes themselves, and either has attributes
            elif word in _OTHER_KINDS:
                name = tokens.word("a name")
                raise unsupported(word, tokens.word("a name") if name == "node" else name)
            elif word == "node":
                name = " ".join(_until(tokens, "{"))
                network.add_variable(name, _states(_attributes(tokens)))
            elif word == "potential":
                potentials.append((_until(tokens, "{"), _attributes(tokens)))
            elif tokens.word("=") == "=":
                _until(tokens, ";")
            else:
                raise tokens.error(f"expected a node or a potential, found {word[:40]!r}", back=2)
        for names, attributes in potentials:
            if not names or names[1:2] not in ([], ["|"]):
                raise InputError(
                    f"expected a potential of one node given others, found {' '.join(names)!r}"
                )
            if "data" not in attributes:
                raise unsupported(
                    "expression" if "model_data" in attributes else "no data", names[0]
                )
            network.add_listed(names[0], names[2:], attributes["data"])
        return network.built(path)


def _until(tokens: Tokens, end: str) -> list[str]:
    return list(iter(lambda: tokens.word(repr(end)), end))


def _attributes(tokens: Tokens) -> dict[str, list[str]]:
    attributes = {}
    while (key := tokens.word("'}'")) != "}":
        if tokens.word("'='") != "=":
            raise tokens.error(f"expected '=' after {key[:40]!r}")
        attributes[key] = _until(tokens, ";")
    return attributes


def _states(attributes: dict[str, list[str]]) -> list[str]:
    """Hugin may leave the labels of numbered states and intervals empty."""
    labels = [
        re.sub(r"\\(.)", r"\1", word.removeprefix('"').removesuffix('"'))
        for word in attributes.get("states", ())
    ]
    values = attributes.get("state_values", [])
    if len(values) == len(labels) + 1:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    values = values if len(values) == len(labels) else list(map(str, range(len(labels))))
    return [label or value for label, value in zip(labels, values, strict=True)]
