"""Run a program up to the moment at which it checks its arguments, and note what it would accept.

    python spy.py NOTES MODULE_OR_SCRIPT [ARGUMENT...]

It hooks argparse and Ansible's validator, and so need not know where the project keeps its declarations.
"""

import argparse
import json
import runpy
import sys
from pathlib import Path

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

NOTES = Path(sys.argv.pop(1))
_parse, _validate = argparse.ArgumentParser.parse_args, ArgumentSpecValidator.validate


def note(name, found):
    with NOTES.open("a") as file:
        print(json.dumps({name: found}, default=str), file=file)


def parse_args(parser, *arguments):
    values = vars(_parse(parser, *arguments))
    flags = {
        name: {"value": values.get(action.dest), "takes_value": action.nargs != 0, "choices": action.choices or []}
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }
    note("flags", flags)
    sys.exit()


def validate(validator, parameters, *arguments, **options):
    """The option `spy_on` names the module. No module has such an option, so each then fails and does nothing."""
    if "spy_on" in parameters:
        note(parameters["spy_on"], validator.argument_spec)
    return _validate(validator, parameters, *arguments, **options)


if "/" in sys.argv[1]:
    argparse.ArgumentParser.parse_args = parse_args
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
else:
    ArgumentSpecValidator.validate = validate
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
