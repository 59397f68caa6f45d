"""The command line. Each command is the `command` of the module with its name, and imports the
library only when it runs, which keeps --help quick."""

from __future__ import annotations

import errno
import gc
import importlib
import io
import json
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

import click

from panopticeval.checks.remedies import ShellWording
from panopticeval.io.signals import ENDING_SIGNALS, ending_cleanly
from panopticeval.version import __version__

FAILED, COULD_NOT_RUN, INTERRUPTED = 1, 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        ctx.obj = command
        ctx.meta["typed"] = ["panopticeval", *args]
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        from panopticeval.calls import in_shell
        from panopticeval.checks.findings import PanopticEvalError, Refused
        from panopticeval.text import counted, printable

        as_json, findings = "--json" in ctx.args, []
        try:
            with in_shell(lambda: _wording_of(ctx.obj, ctx.meta.get("typed", ()))):
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        except Refused as error:
            findings = [finding.to_dict() for finding in error.findings]
            lead = f"the input has {counted(len(error.findings), 'defect')}."
            message = f"{'the files can be read in two ways.' if error.ending else lead}\n{error}"
        except PanopticEvalError as error:
            message = "\n".join(map(printable, str(error).split("\n")))
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            message = printable(f"{where}{error.strerror or error}.")
        except ImportError as error:
            message = printable(str(error))
        except MemoryError:
            message = "out of memory. Fewer --workers need less."
        click.echo(f"Error: {message}", err=True)
        if as_json:
            click.echo(json.dumps({"format_version": 1, "error": message, "findings": findings}))
        raise click.exceptions.Exit(COULD_NOT_RUN)


def _wording_of(command: click.Command | None, typed: Sequence[str]) -> ShellWording:
    parameters = [] if command is None else command.params
    flags = [flag for own in parameters for flag in (*own.opts, *own.secondary_opts)]
    counts = [own.opts[0] for own in parameters if own.type is click.INT]
    return ShellWording(frozenset(flags), frozenset(counts), tuple(typed))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="panopticeval")
def cli() -> None:
    """Score, check and convert COCO-panoptic data.

    Exit status: 0 fine; 1 errors were found, or a gate failed; 2 the command could not run.
    """


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:  # Windows has EINVAL for it
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            return len(data)


def _patient(stream: Any) -> Any:
    """A reader that leaves early, as `head` does, changes neither the work nor the exit status."""
    if stream is None or stream not in (sys.__stdout__, sys.__stderr__):
        return stream
    if not stream.isatty():
        raw = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
        stream = io.TextIOWrapper(raw, stream.encoding, line_buffering=True)
    stream.reconfigure(errors="backslashreplace")
    return stream


def main() -> None:
    # BLAS threads slow NumPy's import and keep a command from forking, and nothing here needs them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Looking for Pydantic plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Start-up makes many objects and no garbage.
    gc.set_threshold(200_000, 10, 10)
    sys.stdout, sys.stderr = _patient(sys.stdout), _patient(sys.stderr)
    try:
        with ending_cleanly(ENDING_SIGNALS):
            cli(prog_name="panopticeval")
    finally:
        gc.freeze()  # spares the collection at exit
