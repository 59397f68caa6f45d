"""Write docs/reference.md from the commands and docstrings: python docs/make_reference.py"""

import inspect
import re
from pathlib import Path

import click

import panopticeval as pe
from panopticeval import adapters
from panopticeval.cli import cli

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Every command and public name. The other pages explain them with examples.

## Commands

`python -m panopticeval` is the same program. Results go to stdout; progress, notices and errors to
stderr. Exit status: 0 fine; 1 errors were found, or a gate failed; 2 the command could not run;
130 interrupted."""


def command_section(name, command):
    arguments, rows = [], []
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            argument = parameter.name.upper()
            arguments.append(argument if parameter.required else f"[{argument}]")
            continue
        value = "\\|".join(getattr(parameter.type, "choices", ())) or parameter.metavar
        value = "" if parameter.is_flag else " " + (value or "NUMBER")
        default = f" [default: {parameter.default}]" if parameter.show_default else ""
        spellings = ", ".join([*parameter.opts, *parameter.secondary_opts])
        meaning = " ".join(f"{parameter.help or ''}{default}".split())
        rows.append(f"| `{spellings}{value}` | {meaning}{' Required.' * parameter.required} |")
    summary = inspect.cleandoc(command.help).replace("\b\n", "")
    table = "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    return f"### `{' '.join([name, *arguments])}`\n\n{summary}\n\n{table}"


def call(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(inspect.Signature([p for p in parameters if p.name != "self"]))


def api_section(name, value):
    is_made_by_users = not inspect.isclass(value) or "Panoptic" in name
    title = call(name, value) if is_made_by_users and "Error" not in name else name
    parts = [f"### {name}", f"`{title}`" * (title != name), inspect.getdoc(value)]
    members = []
    for member, attribute in inspect.getmembers(value) if inspect.isclass(value) else ():
        function = getattr(attribute, "fget", None) or getattr(attribute, "func", attribute)
        if member[0] != "_" and "panopticeval" in getattr(function, "__module__", ""):
            label = call(member, attribute) if callable(attribute) else member
            summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
            members.append(f"- `{label}`" + f": {summary}" * bool(summary))
    return "\n\n".join(filter(None, [*parts, "\n".join(members)]))


def page():
    context = click.Context(cli)
    parts = [INTRODUCTION]
    parts += [command_section(n, cli.get_command(context, n)) for n in cli.list_commands(context)]
    parts.append("## Python\n\nAfter `import panopticeval as pe`.")
    parts += [api_section(f"pe.{name}", getattr(pe, name)) for name in pe.__all__]
    parts.append(
        "## Adapters\n\nAfter `from panopticeval import adapters`. Its submodules `panopticapi`, "
        "`torchmetrics` and `detectron2` are [stand-ins](migrating.md) for those tools."
    )
    parts += [api_section(f"adapters.{n}", getattr(adapters, n)) for n in adapters.__all__]
    return re.sub(r" +\n", "\n", "\n\n".join(parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
