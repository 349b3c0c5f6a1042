"""What a value must look like, beyond its type. An option names its form, and `validation` applies it.

A form takes a value and returns it, or raises Unfit. A list's or a dictionary's form takes the whole of it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..module_utils.amounts import is_quantity, unit_mistake
from ..module_utils.durations import seconds_meant
from ..module_utils.power import redaction

Form = Callable[[Any], Any]

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_WEEK = 7 * 86400


class Unfit(Exception):
    """The message says what the option takes, and how to write it. It repeats no text of a secret option."""


def _to_number(value: object) -> float | None:
    try:
        number = float(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _without_unit(text: str) -> float | None:
    """The number in `60W` or `0,5`. None for `1,000` or `2k`, where the number alone would be a wrong hint."""
    match = re.fullmatch(r"(\d+(?:[.,]\d\d?)?) ?(?:%|°?C|W|watts?)?", text.strip(), re.IGNORECASE)
    return float(match[1].replace(",", ".")) if match else None


def _as_percent(text: str) -> float | None:
    number = _without_unit(text)
    return round(number * 100, 6) if number and number < 1 and "%" not in text else number


def _as_fraction(text: str) -> float | None:
    number = _without_unit(text)
    return number / 100 if number and (number > 1 or "%" in text) else number


@dataclass(frozen=True)
class Number:
    """A unit is never converted: Ansible checks a role's variables again, and takes only the bare number."""

    what: str = "a whole number"
    least: float = 0
    most: float = math.inf
    whole: bool = True
    guess: Callable[[str], float | None] = _without_unit
    """What refused text may have meant, for the hint."""

    def __call__(self, value: object) -> float:
        number = _to_number(value)
        if number is not None and self._fits(number):
            return int(number) if self.whole else number
        meant = self.guess(str(value))
        raise Unfit(f"It takes {self}." + (f" Write {meant:.10g}." if meant is not None and self._fits(meant) else ""))

    def __str__(self) -> str:
        if self.most < math.inf:
            return f"{self.what} from {self.least:.10g} to {self.most:.10g}"
        return f"{self.what}, {self.least:g} or more" if self.least > -math.inf else self.what

    def _fits(self, number: float) -> bool:
        return self.least <= number <= self.most and (not self.whole or number == int(number))


def seconds(least: float = 0, most: float = math.inf, *, whole: bool = True) -> Number:
    return Number(f"a {'whole ' if whole else ''}number of seconds", least, most, whole, seconds_meant)


COUNT = Number()
SECONDS = seconds()
STEP_SECONDS = seconds(1, _WEEK)
PORT = Number("a port", 1, 65535)
PERCENT = Number("a whole percentage", 0, 100, guess=_as_percent)
FRACTION = Number("a fraction", 0, 1, whole=False, guess=_as_fraction)


@dataclass(frozen=True)
class Matching:
    """Text, or each text of a list. Empty text stands for "not set", and passes."""

    pattern: str
    what: str

    def __call__(self, value: str | list[str]) -> str | list[str]:
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            if item and not re.fullmatch(self.pattern, item):
                subject = f"Its entry {number} must be" if isinstance(value, list) else "It takes"
                raise Unfit(f"{subject} {self.what}.")
        return value


NAMESPACE = Matching(_DNS_LABEL, "one namespace's name: lower-case letters, digits and hyphens, with no wildcard")
NAME = Matching(r"""[^\s,;\[\]"'\u201c\u201d]+""", "one name, with no spaces, commas, brackets or quotes in it")
TAINT = Matching(r"[-\w./]+(=[-\w.]*)?", "one taint as key or key=value, without its effect")
ADDRESS = Matching(r"[^\s/@,]+", "a host's name or address alone, with no scheme, user, password or prefix length")
BMC_URL = Matching(redaction.BMC_URL, "a URL such as https://bmc1.example.net, with no user, password or path")
IMAGE = Matching(
    r"(?!.*://)[^\s@]+(@sha\d+:[0-9a-f]+)?", "a name such as registry.example.net/path, with no scheme or password"
)
FILE_PATH = Matching(r"(?!\s*\{|.*: )[^\n]{1,1024}", "the path of a file, not what the file holds")
SCRAPE_TIME = Matching(
    r"0|(\d+y)?(\d+w)?(\d+d)?(\d+h)?(\d+m)?(\d+s)?(\d+ms)?", "a length of time with its unit, as in 15s or 1m"
)


def go_duration(text: str) -> str:
    """For a program that gets the text as it is, and takes neither a bare number nor spaces."""
    if re.fullmatch(r"(\d{1,9}(\.\d+)?(ms|s|m|h))+", text):
        return text
    meant = None if text.strip().isdecimal() else seconds_meant(text)
    raise Unfit(f"Write {meant:.10g}s." if meant else "Give it a unit, as in 90s, 60m or 2h.")


def duration(text: str) -> str:
    """A bare number is seconds."""
    return text if re.fullmatch(r"\d{1,9}(\.\d+)?", text.strip()) else go_duration(text.strip())


def password(text: str) -> str:
    """Drop the line end that `echo | ansible-vault encrypt_string` adds.

    The service drops it too, when it reads the Secret.
    """
    return text.rstrip("\r\n")


def certificates(text: str) -> str:
    """Drop any private key. A BMC's PEM file often holds its key too, and this text goes into a ConfigMap."""
    return re.sub(r"-+BEGIN [A-Z ]*PRIVATE KEY.*?(END [A-Z ]*PRIVATE KEY-+\n?|\Z)", "", text, flags=re.DOTALL)


def flags(arguments: list[str]) -> list[str]:
    """Refuse a word that belongs to no flag, since the program would ignore it."""
    for number, (before, argument) in enumerate(zip(["=", *arguments], arguments, strict=False), 1):
        is_flag, follows_bare_flag = argument.startswith("-"), before.startswith("-") and "=" not in before
        if re.match(r"-[^=]*\s|-.*\s--\w", argument) or not (is_flag or follows_bare_flag or not argument):
            raise Unfit(f'Its entry {number} is not one flag. Write a list such as ["--v=4", "--expander=a,b"].')
    return arguments


def labels(given: dict[str, Any]) -> dict[str, Any]:
    if any(value is None or isinstance(value, dict | list) for value in given.values()):
        raise Unfit('Each of its keys needs text as its value, as in {key: value}. Write "" for empty text.')
    return given


def environment(given: dict[str, Any]) -> dict[str, Any]:
    for number, (name, value) in enumerate(given.items(), 1):
        if value is None or isinstance(value, dict | list) or not re.fullmatch(r"[-.\w]+", name, re.ASCII):
            raise Unfit(f'Write its entry {number} as NAME: "value", with the space and the quotes.')
    return given


def exact_environment(given: dict[str, Any]) -> dict[str, Any]:
    """For programs that we do not know, to which `on` and `True` may not be the same."""
    for number, value in enumerate(environment(given).values(), 1):
        if not isinstance(value, str):
            raise Unfit(f"YAML did not read the value of its entry {number} as text. Put it in quotes.")
    return given


def resources(given: dict[str, Any]) -> dict[str, Any]:
    for section, amounts in given.items():
        if section == "claims" or (amounts is None and section in ("requests", "limits")):
            continue
        if section not in ("requests", "limits") or not isinstance(amounts, dict):
            raise Unfit("It takes requests and limits, as in {requests: {cpu: 100m}, limits: {memory: 256Mi}}.")
        for name, amount in amounts.items():
            if amount is not None and not is_quantity(str(amount)):
                raise Unfit(f"Its {section}.{name} is not a quantity. Write it as Kubernetes does: 2, 100m, 256Mi.")
            if amount is not None and (mistake := unit_mistake(name, str(amount))):
                raise Unfit(f"Its {section}.{name} {mistake}.")
    return given


TEXT_MAPPINGS = (labels, environment, exact_environment)
"""The forms of the dictionaries whose values are text."""
