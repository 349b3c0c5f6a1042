"""Sending a Secret so that no error about it quotes a value."""

from __future__ import annotations

import base64
import re

from ..errors import MetalwakeError
from .client import ApiError, Object

_KEY = re.compile(r"[-.\w]{1,253}", re.ASCII)
# The parts of a refusal that hold no value. The API server and webhooks may quote a value in any encoding, so a search
# for the values themselves would miss some.
_HARMLESS = re.compile(
    r"""\b(data\[[-.\w]+\]|data|type|metadata\.\w+):\ (Required\ value|Invalid\ value|Forbidden|Too\ long)
    | field\ is\ immutable
    | (?<!\S)\.(apiVersion|kind|type|immutable|metadata(\.[a-zA-Z]+)?)(?=[.:])(:\ expected\ \w+)?
    | field\ not\ declared\ in\ schema
    | User\ "[^"]+"\ cannot\ \w+\ resource\ "secrets"
    | namespaces\ "[-\w]+"\ not\ found
    | namespace\ [-\w]+\ because\ it\ is\ being\ terminated
    | exceeded\ quota:\ [-.\w]+
    | (admission|failed\ calling)\ webhook\ "[-.\w]+"
    | ValidatingAdmissionPolicy\ '[-.\w]+'
    | rejects\ the\ credentials""",
    re.VERBOSE,
)
_FIELDS = ("apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData")


def is_secret(obj: Object) -> bool:
    return (obj["apiVersion"], obj["kind"]) == ("v1", "Secret")


def checked_secret(secret: Object) -> Object:
    """The Secret with `stringData` moved to `data`.

    If the server moved the keys, it would track no owner for them, and a key that we drop later would stay.
    """
    # YAML joins a line that is indented too far to the value above it.
    if not _KEY.fullmatch(secret["metadata"]["name"]):
        raise MetalwakeError(
            "The name of a Secret may have only lower-case letters, digits, dots and hyphens. Check the line below it."
        )
    where = f"Secret {secret['metadata']['name']}"
    if secret.keys() - set(_FIELDS):
        raise MetalwakeError(
            f"{where} has a field other than {', '.join(_FIELDS)}. Check the spelling and the indentation."
        )
    data, texts = (_section(secret, name, where) for name in ("data", "stringData"))
    if garbled := [key for key, value in data.items() if not _is_base64(value)]:
        raise MetalwakeError(f"{where}: the value of {', '.join(garbled)} is not base64. Put plain text in stringData.")
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return {**{key: value for key, value in secret.items() if key != "stringData"}, "data": {**data, **encoded}}


def refusal_without_values(error: ApiError) -> str:
    parts = dict.fromkeys(match[0] for match in _HARMLESS.finditer(str(error)))
    return (
        f"{'; '.join([f'status {error.status}', *parts])}. The rest of the answer is hidden, because it may quote the "
        "Secret. To see it, try the Secret with kubectl apply --server-side --dry-run=server."
    )


def _section(secret: Object, name: str, where: str) -> dict[str, str]:
    values = secret.get(name) or {}
    if not isinstance(values, dict):
        raise MetalwakeError(f"{where}: write its {name} as a mapping.")
    # Such a key is not named: in {password:text} and {password: te,xt} it holds the value, or a piece of it.
    for position, (key, value) in enumerate(values.items(), start=1):
        if value is None or not _KEY.fullmatch(key):
            raise MetalwakeError(
                f"{where}: write entry {position} of its {name} as key: 'value', "
                "with a key of letters, digits, dots, hyphens and underscores."
            )
    if not_text := [key for key, value in values.items() if not isinstance(value, str)]:
        raise MetalwakeError(f"{where}: quote the value of {', '.join(not_text)}.")
    return values


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True)
    except ValueError:
        return False
    return True
