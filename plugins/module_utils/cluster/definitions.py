"""Objects as users hand them over: one, a list, a Kubernetes List, or YAML text."""

from __future__ import annotations

from collections.abc import Iterator

import yaml

from ..errors import MetalwakeError
from .client import Object


class _DefinitionLoader(yaml.SafeLoader):
    """Keeps dates and a bare `=` as text, as kubectl does."""


for _tag in ("timestamp", "value"):
    _DefinitionLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def read_definitions(source: object) -> list[Object]:
    objects = list(_unpack(source))
    if not objects and source != []:
        raise MetalwakeError("The definitions hold no object. To delete the whole set, say state=absent.")
    return objects


def _unpack(source: object) -> Iterator[Object]:
    if isinstance(source, str):
        for document in _parse(source):
            if isinstance(document, str):
                raise MetalwakeError("The definitions hold plain text, not an object. To name a file, use src.")
            yield from _unpack(document)
    elif isinstance(source, list):
        for item in source:
            yield from _unpack(item)
    elif isinstance(source, dict):
        if str(source.get("kind")).endswith("List") and "items" in source:
            yield from _unpack(source["items"])
        else:
            yield source
    elif source is not None:
        raise MetalwakeError(f"The definitions hold a {type(source).__name__} where an object belongs.")


def _parse(text: str) -> list[object]:
    try:
        return list(yaml.load_all(text, _DefinitionLoader))
    except yaml.YAMLError as error:
        # The full message quotes the line, which may be a secret.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise MetalwakeError(f"The definitions are not valid YAML{place}: {getattr(error, 'problem', error)}") from None
