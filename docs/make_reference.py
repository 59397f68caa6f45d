"""Write docs/reference.md from the commands and docstrings: python docs/make_reference.py"""

import inspect
import re
import typing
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


def option_row(parameter):
    value = parameter.metavar or "\\|".join(getattr(parameter.type, "choices", ()))
    value = "" if parameter.is_flag else " " + (value or "NUMBER")
    default = f" [default: {parameter.default}]" if parameter.show_default else ""
    spellings = ", ".join([*parameter.opts, *parameter.secondary_opts])
    meaning = " ".join(f"{parameter.help or ''}{default}".split())
    return f"| `{spellings}{value}` | {meaning}{' Required.' * parameter.required} |"


def sections_of(command):
    """The rows of its options, by the heading that --help gives them."""
    sections = {}
    for option in (p for p in command.params if isinstance(p, click.Option)):
        sections.setdefault(getattr(option, "section", ""), []).append(option_row(option))
    return sections


def table(rows):
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def command_section(name, command, shared):
    arguments = [
        p.make_metavar(click.Context(command))
        for p in command.params
        if isinstance(p, click.Argument)
    ]
    rows, links = [], []
    for title, own in sections_of(command).items():
        if title not in shared or len(set(own) & set(shared[title])) < 2:
            rows += own
            continue
        rows += [row for row in own if row not in shared[title]]
        lacking = [row.split()[1].strip("`,") for row in shared[title] if row not in own]
        but = f" (without `{'`, `'.join(lacking)}`)" * bool(lacking)
        links.append(f"[{title}](#{title.lower().replace(',', '').replace(' ', '-')}){but}")
    summary = inspect.cleandoc(command.help).replace("\b\n", "")
    also = f"Also: {'; '.join(links)}." * bool(links)
    return "\n\n".join(
        filter(None, [f"### `{' '.join([name, *arguments])}`", summary, table(rows), also])
    )


def fields_of(value):
    """The annotated fields of a result, each with its type and the comment beside it."""
    lines = (
        line
        for base in value.__mro__[::-1]
        if "panopticeval" in base.__module__
        for line in inspect.getsource(base).splitlines()
    )
    found = (
        re.fullmatch(r"    ([a-z]\w*): ([^=#]+?)(?: = [^#]+)?(?:  # (.*))?", line) for line in lines
    )
    return [
        f"- `{name}: {kind}`" + f": {comment}" * bool(comment)
        for name, kind, comment in (match.groups() for match in found if match)
        if not kind.startswith("ClassVar") and name != "documents_read"
    ]


def keywords_of(function):
    """Those that its `**options` stands for."""
    hints = typing.get_type_hints(inspect.unwrap(function))
    unpacked = (h for h in hints.values() if "Unpack" in str(typing.get_origin(h)))
    names = [name for hint in unpacked for name in typing.get_args(hint)[0].__annotations__]
    return f"Further keywords: `{'`, `'.join(sorted(names))}`." * bool(names)


def call(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(inspect.Signature([p for p in parameters if p.name != "self"]))


def api_section(name, value):
    is_made_by_users = not inspect.isclass(value) or "Panoptic" in name
    title = call(name, value) if is_made_by_users and "Error" not in name else name
    parts = [f"### {name}", f"`{title}`" * (title != name), inspect.getdoc(value)]
    parts.append(
        keywords_of(value.__init__ if inspect.isclass(value) else value) if title != name else ""
    )
    members = fields_of(value) if inspect.isclass(value) else []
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
    commands = {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    shared = {title: rows for title, rows in sections_of(commands["score"]).items() if title}
    parts += [command_section(name, command, shared) for name, command in commands.items()]
    parts.append("## Options that commands share")
    parts += [f"### {title}\n\n{table(rows)}" for title, rows in shared.items()]
    parts.append(
        "## Python\n\nAfter `import panopticeval as pe`. A keyword means what the option of its "
        "name does; `overwrite` is `--force`, and `from_format` is `--from`."
    )
    parts += [api_section(f"pe.{name}", getattr(pe, name)) for name in pe.__all__]
    parts.append(
        "## Adapters\n\nAfter `from panopticeval import adapters`. Its submodules `panopticapi`, "
        "`torchmetrics` and `detectron2` are [stand-ins](migrating.md) for those tools."
    )
    parts += [api_section(f"adapters.{n}", getattr(adapters, n)) for n in adapters.__all__]
    return re.sub(r" +\n", "\n", "\n\n".join(parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
