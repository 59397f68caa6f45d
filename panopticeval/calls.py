"""The call in progress, from the shell or from Python: the options it takes, and what it has read.

Messages name options by their flags. On the way out, a Python caller gets keywords instead, and a
sentence that names an option which the call lacks is left out. So give each such remedy a sentence
of its own. A sentence with "panopticeval COMMAND" speaks of another call, and stays as it is.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import re
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from panopticeval.checks import findings as findings_module
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, describe
from panopticeval.checks.remedies import ANY_COMMAND, PythonWording, ShellWording, Wording

if TYPE_CHECKING:
    from panopticeval.typedefs import StrPath

log = logging.getLogger("panopticeval")

Function = TypeVar("Function", bound=Callable[..., Any])
Inputs = Callable[[], Iterable["StrPath"]]  # asked only when something would be replaced

_KEYWORDS = {
    "--force": ("overwrite",),
    "--for": ("for_trainer",),
    "--from": ("from_format",),
    "--to": ("to_format",),
    "--gt-dir": ("gt_dir", "panoptic_dir"),
}
_FLAG = re.compile(r"(?<![^\s(])(--[a-z][a-z0-9-]*)(?: ([\w-]+(?:\.\w+)?))?")
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z-])")
_OTHER_COMMAND = re.compile(r"panopticeval [a-z]")


@dataclass
class _Call:
    flags: Collection[str] | None = None  # of a command; None in Python
    functions: tuple[Any, ...] = ()  # whose keywords a Python caller can use
    inputs: list[Inputs] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)  # the files read whole, such as JSON


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


@contextlib.contextmanager
def in_shell(flags: Collection[str]) -> Iterator[None]:
    """Run a command that takes these flags. One that takes a number is also there as "--flag N"."""
    token = _current.set(_Call(flags))
    try:
        yield
    except PanopticEvalError as error:
        _reword_error(error)
        raise
    finally:
        _current.reset(token)


def public(function: Function) -> Function:
    """Mark an entry point: it refuses unknown keywords, words its remedies and logs its notices."""
    is_method = "." in function.__qualname__

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys() <= _keywords(function).keys():
            raise _unknown_keyword(function, keywords)
        outer = _current.get()
        if outer is not None and outer.functions:
            return function(*arguments, **keywords)
        own = (function, type(arguments[0]).__init__) if is_method else (function,)
        token = _current.set(scope := replace(outer, functions=own) if outer else _Call(None, own))
        try:
            result = function(*arguments, **keywords)
            shown = arguments[0] if function.__name__ == "__init__" else result
            if hasattr(shown, "documents_read"):
                scope.documents += _documents_behind([*arguments, *keywords.values()])
                vars(shown)["documents_read"] = scope.documents
            if shown is not None:
                _present(shown, vars(arguments[0]) if is_method else {}, logged=outer is None)
            return result
        except PanopticEvalError as error:
            _reword_error(error)
            raise
        finally:
            _current.reset(token)

    return cast(Function, call)


def is_command() -> bool:
    return (call := _current.get()) is not None and call.flags is not None


def note_inputs(inputs: Inputs) -> None:
    """Keep these files and folders from being replaced during the call in progress."""
    if (call := _current.get()) is not None:
        call.inputs.append(inputs)


def note_document(path: StrPath) -> None:
    """As `note_inputs`, and for as long as the call's result can be saved."""
    if (call := _current.get()) is not None:
        call.documents.append(os.path.abspath(path))


def noted_documents() -> list[str]:
    """The call's own list, which goes on growing."""
    call = _current.get()
    return [] if call is None else call.documents


def _documents_behind(arguments: list[Any]) -> list[str]:
    """What was read for the datasets, metrics and results that a call was given."""
    mappings = [given for given in arguments if isinstance(given, Mapping)]
    named = [value for mapping in mappings for value in mapping.values()]
    return [path for given in arguments + named for path in getattr(given, "documents_read", ())]


def noted_inputs() -> list[Inputs]:
    call = _current.get()
    return [] if call is None else [*call.inputs, call.documents.copy]


def worded(text: str) -> str:
    """A message or remedy in the terms of the call in progress. Its first sentence always stays."""
    call = _current.get()
    if call is None or "--" not in text:
        return text
    first, *rest = _SENTENCE_END.split(text)
    kept = [_translated(first, call) or first, *(_translated(part, call) for part in rest)]
    return " ".join(filter(None, kept))


def _translated(sentence: str, call: _Call) -> str | None:
    flags = [flag for flag, _ in _FLAG.findall(sentence)]
    if not flags or _OTHER_COMMAND.search(sentence):
        return sentence
    # An option that takes a number is not the one meant: `report` has an --images N of its own.
    for_files = [flag for flag, word in _FLAG.findall(sentence) if word == "FILE"]
    if call.flags is not None:
        is_other = any(f"{flag} N" in call.flags for flag in for_files)
        return sentence if set(flags) <= set(call.flags) and not is_other else None
    hints = {name: hint for f in call.functions for name, hint in _hints(f).items()}
    names = {flag: _keyword_of(flag, hints) for flag in flags}
    if None in names.values() or any(hints[names[f] or ""] == int | None for f in for_files):
        return None

    def keyword(found: re.Match[str]) -> str:
        flag, word = found[1], found[2] or ""
        name, kinds = names[flag], set(_leaves(hints[names[flag] or ""]))
        if word in kinds or (word and flag in ("--from", "--to", "--pred-from")):
            return f'{name}="{word}"'
        if bool not in kinds and (word.isupper() or not word[:1].isalpha()):
            return f'{name}="{word}"' if word.startswith("_") else f"{name}={word}"
        value = str(not flag.startswith("--no-")) if bool in kinds else ""
        return f"{name}={value} {word}".strip()

    return _FLAG.sub(keyword, sentence)


def _keyword_of(flag: str, known: Collection[str]) -> str | None:
    names = _KEYWORDS.get(flag, (flag.removeprefix("--no-").lstrip("-").replace("-", "_"),))
    return next((name for name in names if name in known), None)


def _leaves(hint: Any) -> Iterator[Any]:
    """The types and literal values in an annotation."""
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is Literal or not parts:
        yield from parts or [hint]
    else:
        yield from (leaf for part in parts if not isinstance(part, list) for leaf in _leaves(part))


@functools.cache
def _keywords(function: Any) -> dict[str, Any]:
    """Each keyword, those of an `Unpack[...]` included, with the object that annotates it."""
    function = inspect.unwrap(function)
    owners: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and parameter.annotation[:7] == "Unpack[":
            options = function.__globals__[parameter.annotation[7:-1]]
            owners |= dict.fromkeys(options.__annotations__, options)
        elif name != "self":
            owners[name] = function
    return owners


@functools.cache
def _hints(function: Any) -> dict[str, Any]:
    return {k: typing.get_type_hints(owner).get(k) for k, owner in _keywords(function).items()}


def _unknown_keyword(function: Any, given: Collection[str]) -> PanopticEvalError:
    known = _keywords(function)
    unknown = next(name for name in given if name not in known)
    return PanopticEvalError(f"There is no option {unknown!r}. Options: {', '.join(known)}.")


def wording() -> Wording:
    """That of the call in progress."""
    call = _current.get()
    if call is None:
        return ANY_COMMAND
    if call.flags is not None:
        counts = frozenset(flag[:-2] for flag in call.flags if flag.endswith(" N"))
        return ShellWording(frozenset(call.flags), counts)
    hints = {name: hint for f in call.functions for name, hint in _hints(f).items()}
    counts = frozenset(name for name, hint in hints.items() if hint == int | None)
    return PythonWording(frozenset(hints), counts)


def _reword(findings: list[Finding]) -> None:
    if findings:
        own = wording()
        findings[:] = [findings_module.worded(finding, own) for finding in findings]
    remedies = {remedy: worded(remedy) for remedy in {finding.remedy for finding in findings}}
    findings[:] = [
        f if remedies[f.remedy] == f.remedy else replace(f, remedy=remedies[f.remedy])
        for f in findings
    ]


def _reword_error(error: PanopticEvalError) -> None:
    findings_module.word_error(error, wording())
    if isinstance(error, Refused):
        _reword(error.findings)
    elif error.args:
        error.args = (worded(str(error)),)


def _present(result: Any, memory: dict[str, Any], *, logged: bool) -> None:
    """Word a result's findings, and log each code of its notices that `memory` has not seen."""
    for name in ("notices", "findings", "remaining"):
        _reword(getattr(result, name, []))
    notices = getattr(result, "notices", []) if logged else []
    for code in dict.fromkeys(notice.code for notice in notices):
        if code not in memory.setdefault("_logged_codes", set()):
            memory["_logged_codes"].add(code)
            log.warning("%s", describe(notice for notice in notices if notice.code == code))
