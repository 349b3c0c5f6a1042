"""The service's config as --diff shows it. A plug's URL or a command's argument may hold a password."""

from __future__ import annotations

import json

from ....module_utils.cluster.client import Object
from ....module_utils.power.redaction import program_of
from .stored_config import is_config_file


def without_arguments(obj: Object) -> Object:
    if obj.get("kind") != "ConfigMap" or not obj.get("data"):
        return obj
    return {**obj, "data": {name: _shown(text) if is_config_file(name) else text for name, text in obj["data"].items()}}


def _shown(text: str) -> str:
    try:
        return json.dumps(json.loads(text, object_hook=_hide), indent=1) + "\n"
    except ValueError:
        return "(hidden)"


def _hide(section: Object) -> Object:
    if isinstance(command := section.get("command"), dict):
        for name, words in command.items():
            if isinstance(words, list) and words:
                command[name] = [program_of(str(words[0])), *["(hidden)"] * len(words[1:])]
    if "PRIVATE KEY" in str(section.get("caCertificate")):
        section["caCertificate"] = "(hidden)"
    return section
