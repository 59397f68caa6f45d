"""Options and output that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from panopticeval.checks.remedies import Option
from panopticeval.formats import READABLE
from panopticeval.schema.keywords import Declaration, declarations
from panopticeval.schema.options import RuleKeywords

Decorator = Callable[[Any], Any]


def combined(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def section(title: str, *options: Decorator) -> Decorator:
    """Options that --help lists under a heading, after those that have none."""

    def decorate(command: Any) -> Any:
        before = len(getattr(command, "__click_params__", ()))
        for option in combined(*options)(command).__click_params__[before:]:
            option.section = title
        return command

    return decorate


def flags(*keyword_classes: Any) -> Decorator:
    """A flag for each option that these declare."""
    return combined(*(flag_for(*item) for item in declarations(*keyword_classes).items()))


def flag_for(keyword: str, declaration: Declaration, **changes: Any) -> Decorator:
    text, metavar, is_repeatable = declaration.help
    flag, kinds = Option(keyword).flag, declaration.kinds
    settings: dict[str, Any] = {"help": text, "metavar": metavar, "multiple": is_repeatable}
    if bool in kinds and type(None) in kinds:  # it may be turned on or off
        flag = f"{flag}/{Option(keyword, False).flag}"
        settings["default"] = None
    elif bool in kinds:
        settings["is_flag"] = True
    elif metavar == "FORMAT":
        settings["type"] = click.Choice(READABLE)
    elif declaration.choices:
        settings["type"] = click.Choice(declaration.choices)
    elif kinds[0] in (int, float):
        settings["type"] = kinds[0]
    return click.option(flag, keyword, **settings | changes)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx) if isinstance(parameter, click.Option) else None
            if row is not None:
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="CPUs to use.  [default: all, up to 16]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
trainer_option = partial(
    click.option, "--for", "for_trainer", type=click.Choice(["detectron2", "mmdet", "libreyolo"])
)
force_option = click.option("--force", is_flag=True, help="Replace an output that exists.")

rule_options = section("Rules", flags(RuleKeywords))


def given(keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that have a value, with a repeated one as a comma-separated list."""
    apart = ("things", "stuff")  # a name may hold commas
    return {
        name: ",".join(value) if isinstance(value, tuple) and name not in apart else value
        for name, value in keywords.items()
        if value not in (None, ())
    }
