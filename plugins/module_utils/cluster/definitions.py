"""Objects as users hand them over: one, a list, a Kubernetes List, or the YAML or JSON that kubectl reads."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from ..documents import DocumentError, NotJson, check_limits, check_size, read_json, read_yaml
from ..errors import MetalwakeError
from .client import Object
from .kubectl_yaml import KubectlDialect


def read_definitions(source: object, origin: str = "the definitions") -> list[Object]:
    """Only an empty list may give no objects.

    Any other input that gives none may be a mistake, and would prune the set.
    """
    try:
        check_limits([source])
        objects = list(_given(source))
        if not objects and source != []:
            raise DocumentError("it holds no object. To delete the whole set, say state=absent")
        _check_sendable(objects)
    except DocumentError as error:
        raise MetalwakeError(f"Cannot use {origin}: {error}. Nothing was changed.") from None
    return objects


def _given(source: object) -> Iterator[Object]:
    if isinstance(source, (str, bytes)):
        yield from _unpack(_parse(source))
    elif isinstance(source, list):
        for item in source:
            yield from _given(item)
    else:
        yield from _unpack(source)


def _unpack(value: object) -> Iterator[Object]:
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        value = _items(value)
    if isinstance(value, list):
        for item in value:
            yield from _unpack(item)
    elif isinstance(value, dict):
        yield value
    elif isinstance(value, str):
        raise DocumentError("there is plain text where an object belongs. To name a file, use src")
    elif value is not None:
        raise DocumentError("there is a number or a boolean where an object belongs. Check the indentation")


def _items(collection: Object) -> list[object]:
    # A template's loop over nothing leaves `items:` with no value.
    items = [] if collection["items"] is None else collection["items"]
    item_kind, metadata = collection["kind"][: -len("List")], collection.get("metadata")
    if not isinstance(items, list):
        raise DocumentError("the items of a List are not a list. Put a dash before each")
    if item_kind and not items and isinstance(metadata, dict) and metadata.get("name"):
        raise DocumentError("an object has a name, but its kind and items make it an empty List. Remove one of them")
    # The API leaves these two out of the items of a ConfigMapList and of similar lists.
    implied = {"apiVersion": collection.get("apiVersion"), "kind": item_kind}
    return [{**implied, **item} if isinstance(item, dict) and not item.keys() & implied else item for item in items]


def _parse(source: str | bytes) -> list[Any]:
    check_size(source)
    text = (_decode(source) if isinstance(source, bytes) else source).lstrip("\ufeff")
    if not text.lstrip().startswith(("{", "[")):
        return _read_yaml(text)
    # JSON may be followed by YAML. It is not read as YAML itself, which lacks JSON's escapes for emoji.
    first, separator, rest = text.partition("\n---")
    try:
        return read_json(first) + _read_yaml("\n" * first.count("\n") + separator + rest)
    except NotJson as not_json:
        # YAML may begin with a brace too.
        try:
            return _read_yaml(text)
        except DocumentError as not_yaml:
            raise DocumentError(f"{not_json}. Read as YAML: {not_yaml}") from None


def _decode(content: bytes) -> str:
    # Windows PowerShell's > writes UTF-16, and kubectl reads that.
    try:
        return content.decode("utf-16" if content.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8")
    except UnicodeError:
        raise DocumentError("it is neither UTF-8 nor UTF-16 with a byte order mark. Save it as UTF-8") from None


def _read_yaml(text: str) -> list[Any]:
    # kubectl cuts the text into lines and documents itself. So each document may have a byte order mark, a comment may
    # touch its ---, and the last line always has an end, which a block scalar keeps.
    text = re.sub(r"(?m)^---#", "--- #", text.replace("\r\n", "\n").replace("\n\ufeff", "\n"))
    return read_yaml(text if text.endswith("\n") else f"{text}\n", KubectlDialect())


def _check_sendable(objects: list[Object]) -> None:
    for position, obj in enumerate(objects, start=1):
        try:
            json.dumps(obj, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise DocumentError(
                f"object {position} holds infinity, NaN or text that is not Unicode. Quote it, or use base64"
            ) from None
