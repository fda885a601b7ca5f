"""Describes the flags and the Python API of whichever `gateway` is importable.

Run as a file, it prints the description as JSON.
"""

import argparse
import inspect
import json

import gateway
from gateway.cli.arguments import parser


def command_lines(command, words=()):
    """By command, a valid command line for each argument, and for each of a flag's choices."""
    required, optional, lines = [], [], {}
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subcommand in action.choices.items():
                lines |= command_lines(subcommand, (*words, name))
        elif action.dest not in ("help", "version"):
            values = [""] if action.nargs == 0 else action.choices or ["1"]
            flags = action.option_strings or [""]
            forms = [f"{flag} {value}".strip() for flag in flags for value in values]
            if action.required and action.nargs not in ("*", argparse.REMAINDER):
                required.append(forms[0])
            else:
                optional += forms
    name = " ".join(words)
    return lines or {name: [" ".join([name, *required, form]).strip() for form in ["", *optional]]}


def signatures():
    """The parameters of each public function, class and method."""
    found = {name: getattr(gateway, name) for name in gateway.__all__}
    for name, method in inspect.getmembers(gateway.Gate, inspect.isfunction):
        if not name.startswith("_"):
            found[f"Gate.{name}"] = method
    return {name: _parameters(thing) for name, thing in found.items()}


def _parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    return [
        {
            "name": parameter.name,
            "kind": parameter.kind.name,
            "default": None if parameter.default is parameter.empty else repr(parameter.default),
        }
        for parameter in inspect.signature(thing).parameters.values()
    ]


if __name__ == "__main__":
    print(json.dumps({"flags": command_lines(parser()), "signatures": signatures()}))
