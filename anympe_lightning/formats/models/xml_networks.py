"""Bayesian networks in XMLBIF and in GeNIe's .xdsl."""

import warnings
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike, reading, require_model_size
from anympe_lightning.formats.models.bayesian import NamedNetwork, unsupported
from anympe_lightning.models.factor.model import FactorNetwork


def read_xml(path: PathLike) -> FactorNetwork:
    """The root element tells the format, and the XML declaration the encoding."""
    require_model_size(path)
    with reading(path, binary=True) as file:
        try:
            root = ElementTree.parse(file).getroot()
        except DefusedXmlException:
            raise InputError("its XML declares entities, which are not read") from None
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"expected XML: {error}") from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
            element.attrib = {key.lower(): value for key, value in element.attrib.items()}
        if root.tag not in ("bif", "smile"):
            raise InputError(f"expected XMLBIF or GeNIe's XML, found the root element {root.tag!r}")
        if any(part.get("app", "").startswith("aGrUM") for part in root.iter("genie")):
            warnings.warn(
                f"{path}: pyAgrum wrote it, and 3.3.1 orders the parents' states otherwise than GeNIe, "
                "so answers may be wrong; export the network as BIF instead",
                stacklevel=3,
            )
        return (_xmlbif if root.tag == "bif" else _xdsl)(root).built(path)


def _texts(element: Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in element if child.tag in tags]


def _text(element: Element, tag: str) -> str:
    return " ".join(_texts(element, tag))


def _xmlbif(root: Element) -> NamedNetwork:
    network = NamedNetwork()
    for node in root.iter("variable"):
        name, kind = _text(node, "name"), node.get("type", "nature")
        if kind.lower() not in ("nature", "chance"):
            raise unsupported(kind, name)
        network.add_variable(name, _texts(node, "outcome", "value"))
    for table in [*root.iter("definition"), *root.iter("probability")]:
        network.add_listed(
            _text(table, "for"), _texts(table, "given"), _text(table, "table").split()
        )
    return network


def _xdsl(root: Element) -> NamedNetwork:
    network, nodes = NamedNetwork(), root.findall("nodes/*")
    for node in nodes:
        if node.tag not in ("cpt", "deterministic"):
            raise unsupported(node.tag, node.get("id", ""))
        if node.get("dynamic"):
            raise unsupported("dynamic", node.get("id", ""))
        network.add_variable(
            node.get("id", ""), [state.get("id", "") for state in node.findall("state")]
        )
    for node in nodes:
        name, words = node.get("id", ""), _text(node, "probabilities").split()
        if node.tag == "deterministic":
            results = np.array(_text(node, "resultingstates").split(), str)
            if unknown := set(results.tolist()) - set(network.labels[name]):
                raise InputError(
                    f"expected states of {name} as its results, found {min(unknown)!r}"
                )
            words = np.where(results[:, None] == network.labels[name], "1", "0").ravel().tolist()
        network.add_listed(name, _text(node, "parents").split(), words)
    return network
