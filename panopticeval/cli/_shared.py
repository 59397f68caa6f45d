"""Options and output that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Collection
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
    """With `usual`, --help lists only the options with those flags, and --help-all every one."""

    def __init__(self, *arguments: Any, usual: Collection[str] = (), **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.usual = usual

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *([_HELP_ALL] if self.usual else [])]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_short = bool(self.usual) and _HELP_ALL.name not in ctx.meta
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx) if isinstance(parameter, click.Option) else None
            is_usual = parameter.opts[-1] in (*self.usual, "--help", "--help-all")
            if row is not None and (is_usual or not is_short):
                title = "Options" if is_short else getattr(parameter, "section", "Options")
                sections.setdefault(title, []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def _print_all_help(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        ctx.meta[str(option.name)] = True
        click.echo(ctx.get_help())
        ctx.exit()


_HELP_ALL = click.Option(
    ["--help-all"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_all_help,
    help="Show every option and exit.",
)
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
