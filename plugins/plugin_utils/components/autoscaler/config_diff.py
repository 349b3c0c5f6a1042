"""The service's config as --diff shows it. A plug's URL or a command's argument may hold a password."""

from __future__ import annotations

import json

from ....module_utils.cluster.client import Object
from ....module_utils.power.redaction import program_of
from .pod import CONFIG_KEY


def without_arguments(obj: Object) -> Object:
    if obj.get("kind") != "ConfigMap" or CONFIG_KEY not in (obj.get("data") or {}):
        return obj
    try:
        text = json.dumps(json.loads(obj["data"][CONFIG_KEY], object_hook=_hide), indent=1) + "\n"
    except ValueError:
        text = "(hidden)"
    return {**obj, "data": {**obj["data"], CONFIG_KEY: text}}


def _hide(section: Object) -> Object:
    if isinstance(command := section.get("command"), dict):
        for name, words in command.items():
            if isinstance(words, list) and words:
                command[name] = [program_of(str(words[0])), *["(hidden)"] * len(words[1:])]
    if "PRIVATE KEY" in str(section.get("caCertificate")):
        section["caCertificate"] = "(hidden)"
    return section
