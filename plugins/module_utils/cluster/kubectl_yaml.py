"""How kubectl types a YAML scalar. It differs from PyYAML on `y`, `1e3`, `0o17`, `1:30`, dates and `<<`."""

from __future__ import annotations

import base64
import math
import re
import struct
from decimal import Decimal

import yaml

from ..documents import Dialect, DocumentError

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, object] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGERS = (
    (re.compile(r"[-+]?0[xX][0-9a-fA-F]+"), 16),
    (re.compile(r"[-+]?0[bB][01]+"), 2),
    (re.compile(r"[-+]?0([oO][0-7])?[0-7]*"), 8),
    (re.compile(r"[-+]?[1-9][0-9]{0,19}"), 10),
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][-+]?[0-9]+(_[0-9]+)*)?")
_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


class KubectlDialect(Dialect):
    merge_overrides_earlier_keys = True

    def value(self, scalar: yaml.ScalarEvent) -> object:
        text, tag = scalar.value, (scalar.tag or "").removeprefix(_TAG)
        if not tag:
            return text if scalar.style else _untagged(text)
        if tag == "binary":
            return _binary(text)
        if tag in _TYPES:
            if type(value := _untagged(text)) not in _TYPES[tag]:
                raise DocumentError(f"a value does not fit its tag !!{tag}. Remove the tag")
            return value
        # kubectl ignores every other tag, and would store the ciphertext, or nothing in place of a password.
        if tag in ("!vault", "!vault-encrypted"):
            raise DocumentError("a value is encrypted. Encrypt the whole file, or fill the value in from a variable")
        if not text and not scalar.style and tag != "str":
            raise DocumentError("a tag has no value. Put text that starts with ! in quotes")
        return text

    def key(self, scalar: yaml.ScalarEvent) -> str:
        key = self.value(scalar)
        if key is None:
            raise DocumentError("a key is empty or null. Put it in quotes")
        if isinstance(key, bool):
            return str(key).lower()
        return _float_key(key) if isinstance(key, float) else str(key)


def _untagged(text: str) -> object:
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if _NOT_FINITE.fullmatch(text):
        raise DocumentError("Kubernetes has no infinity and no NaN. If it is text, put it in quotes")
    if not (text[0] in "+-0123456789" or _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    for form, base in _INTEGERS:
        if form.fullmatch(digits) and -(2**63) <= (number := int(digits, base)) < 2**64:
            return number
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _binary(text: str) -> str:
    try:
        return base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True).decode()
    except ValueError:
        raise DocumentError("a !!binary value is not text in base64. Remove the tag, and keep the base64") from None


def _float_key(number: float) -> str:
    """As Go prints a 32-bit float: the fewest digits that tell it from its neighbours."""
    if abs(number) > 3.4e38:
        raise DocumentError("a key is too large a number. Put it in quotes")
    single = struct.pack("f", number)
    spellings = (f"{struct.unpack('f', single)[0]:.{digits}e}" for digits in range(9))
    shortest = next(text for text in spellings if struct.pack("f", float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
