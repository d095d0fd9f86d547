"""Quote the names and states that pgmpy and bnlearn write bare: `very low`, or `(35,60]`."""

import re
from collections.abc import Callable

_NAME = re.compile(r'(\bvariable[ \t]+)([^{};"\n]+?)(\s*\{)', re.IGNORECASE)
_STATES = re.compile(r'(\bdiscrete\s*\[\s*(\d{1,9})\s*\]\s*\{)([^{};"]*)(\})', re.IGNORECASE)
_HEADING = re.compile(r'(\bprobability\s*\()([^{};"]*)(\)\s*\{)', re.IGNORECASE)
_ROW = re.compile(r'(?<=[{;])(\s*\()([^{};"\n]*)(\)\s*[-+.\d][^(){};]*(?=;))')
# Ways to find the items of a list: around the commas inside brackets, or at every comma.
_ITEMS = re.compile(r"(?:[(\[][^()\[\]]*[)\]]|[^,|])+"), re.compile(r"[^,|]+")


def quoted_bif(text: str) -> str:
    """A list that does not read this way is left as it is. Lines keep their numbers."""
    known = set()

    def name(found: re.Match[str]) -> str:
        known.add(found[2])
        return f'{found[1]}"{found[2]}"{found[3]}'

    def states(found: re.Match[str]) -> str:
        body = _quoted(found[3], lambda items: len(items) == int(found[2]))
        known.update(re.findall(r'"([^"]*)"', body))
        return found[1] + body + found[4]

    def uses(found: re.Match[str]) -> str:
        return found[1] + _quoted(found[2], known.issuperset) + found[3]

    return _ROW.sub(uses, _HEADING.sub(uses, _STATES.sub(states, _NAME.sub(name, text))))


def _quoted(body: str, fits: Callable[[list[str]], bool]) -> str:
    for pattern in _ITEMS:
        items = [item.strip() for item in pattern.findall(body) if item.strip()]
        if fits(items) and not any("\n" in item for item in items):
            return pattern.sub(lambda item: re.sub(r"\S(.*\S)?", r'"\g<0>"', item[0]), body)
    return body
