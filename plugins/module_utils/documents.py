"""YAML and JSON text as plain values, within limits, and without repeated keys.

An error gives the place and never the text, which may be a secret. Its message reads on after "FILE is refused: ".
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import yaml

from .errors import MetalwakeError

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000

_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_JSON_SPACE = re.compile(r"[ \t\r\n]*")


class DocumentError(MetalwakeError):
    """The text is refused."""


class NotJson(DocumentError):
    """The text breaks JSON's grammar. It may still be YAML."""


class Dialect:
    """What YAML parsers disagree about. This one reads values as PyYAML and Ansible do, and keys as they are typed.

    A method raises DocumentError for what it refuses, and the reader adds the place.
    """

    merge_overrides_earlier_keys = False
    last_of_repeated_keys_wins = False

    def value(self, scalar: yaml.ScalarEvent) -> object:
        tag = scalar.tag or yaml.resolver.Resolver().resolve(yaml.ScalarNode, scalar.value, scalar.implicit)  # type: ignore[no-untyped-call]
        try:
            return yaml.constructor.SafeConstructor().construct_document(yaml.ScalarNode(tag, scalar.value))
        except (yaml.YAMLError, ValueError, LookupError, AttributeError):
            raise DocumentError("a value does not fit its YAML type. If it is text, put it in quotes") from None

    def key(self, scalar: yaml.ScalarEvent) -> str:
        return scalar.value


def read_yaml(content: str | bytes, dialect: Dialect | None = None) -> list[Any]:
    """Every document of the text. An empty one is None."""
    check_size(content)
    try:
        return _YamlReader(yaml.parse(content, yaml.CSafeLoader), dialect or Dialect()).documents()
    except yaml.MarkedYAMLError as error:
        # LibYAML's descriptions are fixed sentences. Those of the parser written in Python quote the text.
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        problem = f"{error.problem}{begun}{_unseen_cause(content, error.problem_mark)}"
        raise DocumentError(f"{_place(error.problem_mark)}, it is not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise DocumentError(f"at byte {error.position}, it is not plain text. Save it as UTF-8") from None
    except UnicodeError:
        raise DocumentError("it is not plain text. Save it as UTF-8") from None


def read_json(text: str) -> list[Any]:
    """Every value of the text, which may hold several in a row."""
    check_size(text)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_no_constant)
    values: list[Any] = []
    end = 0
    try:
        while (start := _JSON_SPACE.match(text, end).end()) < len(text) and len(values) <= MAX_VALUES:  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            values.append(value)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise NotJson(f"at line {error.lineno}, column {error.colno}, it is not valid JSON: {problem}") from None
    except RecursionError:
        raise DocumentError(_TOO_DEEP) from None
    except ValueError:
        raise DocumentError("a number has too many digits. If it is text, put it in quotes") from None
    check_limits(values)
    return values


def check_size(content: str | bytes) -> None:
    if len(content) > MAX_BYTES:
        raise DocumentError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")


def check_limits(documents: list[Any]) -> None:
    """For values that another parser built."""
    level, count = documents, len(documents)
    for _depth in range(MAX_DEPTH + 1):
        nested = [value for value in level if isinstance(value, dict | list)]
        count += sum(len(value) * (2 if isinstance(value, dict) else 1) for value in nested)
        if count > MAX_VALUES:
            raise DocumentError(f"it holds more than the limit of {MAX_VALUES:,} keys and values")
        if not nested:
            return
        level = [item for value in nested for item in (value.values() if isinstance(value, dict) else value)]
    raise DocumentError(_TOO_DEEP)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise DocumentError(f"{_name(key, value)} is in one object twice. Remove one, or end the object first")
        mapping[key] = value
    return mapping


def _no_constant(name: str) -> NoReturn:
    raise NotJson("it is not valid JSON: JSON has no NaN and no Infinity")


def _name(key: str, value: object) -> str:
    # A key with no value may be a piece of an unquoted password.
    return f"the key {key}" if value is not None and re.fullmatch(r"[\w./<-]{1,63}", key) else "a key"


def _unseen_cause(content: str | bytes, mark: Any) -> str:
    """Name a tab or a no-break space, which looks like a space in an editor.

    The parser may notice it only on the next line.
    """
    lines = (content.decode(errors="replace") if isinstance(content, bytes) else content).split("\n")
    for number, line in list(enumerate(lines, start=1))[max(mark.line - 1, 0) : mark.line + 1]:
        if re.match(r" *\t", line):
            return f". Line {number} is indented with a tab. Use spaces"
        if "\xa0" in line:
            return f". Line {number} has a no-break space, as text from a web page may. Use a plain space"
    return ""


def _place(mark: Any) -> str:
    return f"at line {mark.line + 1}, column {mark.column + 1}"


@dataclass
class _Anchored:
    """What an alias stands for, and what each use of it counts towards the limits."""

    start: yaml.NodeEvent
    value: object
    values: int
    characters: int
    levels: int


class _YamlReader:
    """Builds values from the parser's events. An alias is counted and not copied, so a refusal costs no more than
    reading the text. PyYAML's own composer has no limits, and deep nesting overflows its C stack."""

    def __init__(self, events: Iterator[Any], dialect: Dialect) -> None:
        self._events, self._dialect = events, dialect
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0
        self._mark: Any = None

    def documents(self) -> list[Any]:
        documents = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors.clear()
                    documents.append(self._read(next(self._events), 0))
        except DocumentError as error:
            raise DocumentError(f"{_place(self._mark)}, {error}") from None
        return documents

    def _read(self, event: Any, depth: int) -> object:
        self._mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            if not (anchored := self._anchors.get(str(event.anchor))):
                raise DocumentError(
                    "an alias refers to an anchor that is not complete before it. Put text that starts with * in quotes"
                )
            self._count(anchored.values, anchored.characters, depth + anchored.levels)
            return anchored.value
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, depth
        value: object
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value), depth)
            value = self._dialect.value(event)
        else:
            self._count(1, 0, depth + 1)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            value = self._mapping(depth + 1) if is_mapping else [self._read(item, depth + 1) for item in self._items()]
        if event.anchor:
            size = (self._values - values, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = _Anchored(event, value, *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        lines: dict[str, int] = {}
        for event in self._items():
            key, value = self._key(event), self._read(next(self._events), depth)
            self._mark = event.start_mark
            if key is None:
                merged = _merged(value)
                mapping |= merged if self._dialect.merge_overrides_earlier_keys else {**merged, **mapping}
            elif key in lines and not self._dialect.last_of_repeated_keys_wins:
                missing = "---" if depth == 1 else "dash"
                raise DocumentError(
                    f"{_name(key, value)} is there twice, first on line {lines[key]}. "
                    f"Remove one, or add the {missing} that is missing between them"
                )
            else:
                mapping[key], lines[key] = value, event.start_mark.line + 1
        return mapping

    def _key(self, event: Any) -> str | None:
        """None stands for the merge key."""
        self._mark = event.start_mark
        if isinstance(event, yaml.AliasEvent) and event.anchor in self._anchors:
            event = self._anchors[event.anchor].start
        elif isinstance(event, yaml.ScalarEvent) and event.anchor:
            self._read(event, 0)
        if not isinstance(event, yaml.ScalarEvent):
            raise DocumentError("a key is not text. Fill in a {{ template }} first, or put it in quotes")
        self._count(1, len(event.value), 0)
        is_merge = event.value == "<<" and (event.implicit[0] or event.tag == "tag:yaml.org,2002:merge")
        return None if is_merge else self._dialect.key(event)

    def _count(self, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise DocumentError(_TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise DocumentError(
                f"it passes the limit of {MAX_VALUES:,} keys and values or {MAX_BYTES >> 20} MiB, "
                "counting each alias as what it stands for"
            )


def _merged(value: object) -> dict[str, object]:
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict) for source in sources):
        raise DocumentError("<< needs a mapping or a list of mappings")
    return {key: item for source in reversed(sources) for key, item in source.items()}
