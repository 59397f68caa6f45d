"""The call in progress, from the shell or from Python: how it names options, what it has read,
and which outputs wait for its end. This is the package's one context variable."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from panopticeval.checks.findings import PanopticEvalError, describe, word_error, worded
from panopticeval.checks.read_input import ReadInput
from panopticeval.checks.remedies import ANY_COMMAND, PythonWording, Wording
from panopticeval.core.eager import call_eagerly

if TYPE_CHECKING:
    from panopticeval.typedefs import StrPath

log = logging.getLogger("panopticeval")

Function = TypeVar("Function", bound=Callable[..., Any])
Inputs = Callable[[], Iterable["StrPath"]]  # asked only when something would be replaced


@dataclass(frozen=True)
class Call:
    shell: Callable[[], Wording] | None = None  # of a command; None in Python
    functions: tuple[Any, ...] = ()  # whose keywords a Python caller can use
    inputs: list[Inputs] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)  # the files read whole, such as JSON
    read: list[ReadInput] = field(default_factory=list)
    outputs: Any = None  # those that are to appear together; `io.outputs` owns this


_current: ContextVar[Call | None] = ContextVar("call", default=None)


def current() -> Call:
    """Outside any call this is a new one, so what is noted in it is forgotten."""
    return _current.get() or Call()


@contextlib.contextmanager
def changed(**changes: Any) -> Iterator[Call]:
    """Within this block, the call in progress has these fields changed."""
    call = replace(current(), **changes)
    token = _current.set(call)
    try:
        yield call
    finally:
        _current.reset(token)


@contextlib.contextmanager
def in_shell(shell: Callable[[], Wording]) -> Iterator[None]:
    """Run a command. `shell` gives its flags, which are known only once it has been chosen."""
    with changed(shell=shell):
        try:
            yield
        except PanopticEvalError as error:
            word_error(error, wording())
            raise


def public(function: Function) -> Function:
    """Mark an entry point: it refuses unknown keywords, words its remedies and logs its notices."""
    is_method = "." in function.__qualname__

    @functools.wraps(function)
    def entry_point(*arguments: Any, **keywords: Any) -> Any:
        return call_eagerly(enter, arguments, keywords)

    def enter(*arguments: Any, **keywords: Any) -> Any:
        if keywords and not keywords.keys() <= _keywords(function).keys():
            raise _unknown_keyword(function, keywords)
        outer = _current.get()
        if outer is not None and outer.functions:
            return function(*arguments, **keywords)
        own = (function, type(arguments[0]).__init__) if is_method else (function,)
        call = Call(functions=own) if outer is None else replace(outer, functions=own)
        token = _current.set(call)  # not `changed`, as this runs for each update of a metric
        try:
            result = function(*arguments, **keywords)
            shown = arguments[0] if function.__name__ == "__init__" else result
            if hasattr(shown, "documents_read"):
                call.documents.extend(_documents_behind([*arguments, *keywords.values()]))
                vars(shown)["documents_read"] = call.documents
                if call.read:
                    vars(shown)["read"] = call.read
            if shown is not None:
                _word_findings(shown)
            if shown is not None and call.shell is None:
                for read in call.read:
                    log.info("%s", read)
                _log_notices(shown, vars(arguments[0]) if is_method else {})
            return result
        except PanopticEvalError as error:
            word_error(error, wording())
            raise
        finally:
            _current.reset(token)

    return cast(Function, entry_point)


def is_command() -> bool:
    return current().shell is not None


def note_inputs(inputs: Inputs) -> None:
    """Keep these files and folders from being replaced during the call in progress."""
    current().inputs.append(inputs)


def note_document(path: StrPath) -> None:
    """As `note_inputs`, and for as long as the call's result can be saved."""
    call = _current.get()
    if call is not None:
        call.documents.append(os.path.abspath(path))


def note_read(read: ReadInput) -> None:
    """The splits of one input share an entry."""
    noted = current().read
    for at, earlier in enumerate(noted):
        if earlier[:4] == read[:4] and earlier.assumed == read.assumed:
            splits = list(dict.fromkeys(earlier.splits + read.splits))
            classes = list(dict.fromkeys(earlier.classes + read.classes))
            noted[at] = read._replace(splits=splits, classes=classes)
            return
    noted.append(read)


def noted_documents() -> list[str]:
    """The call's own list, which goes on growing."""
    return current().documents


def noted_inputs() -> list[Inputs]:
    call = current()
    return [*call.inputs, call.documents.copy]


def wording() -> Wording:
    """How the call in progress names options."""
    call = current()
    if call.shell is not None:
        return call.shell()
    return _python_wording(call.functions) if call.functions else ANY_COMMAND


@functools.cache
def _python_wording(functions: tuple[Any, ...]) -> Wording:
    hints = {name: hint for function in functions for name, hint in _hints(function).items()}
    counts = [name for name, hint in hints.items() if hint == int | None]
    return PythonWording(frozenset(hints), frozenset(counts))


def _documents_behind(arguments: list[Any]) -> list[str]:
    """What was read for the datasets, metrics and results that a call was given."""
    mappings = [given for given in arguments if isinstance(given, Mapping)]
    named = [value for mapping in mappings for value in mapping.values()]
    return [path for given in arguments + named for path in getattr(given, "documents_read", ())]


@functools.cache
def _keywords(function: Any) -> dict[str, Any]:
    """Each keyword, those of an `Unpack[...]` included, with the object that annotates it."""
    function = inspect.unwrap(function)
    owners: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and parameter.annotation.startswith("Unpack["):
            options = function.__globals__[parameter.annotation[len("Unpack[") : -1]]
            owners |= dict.fromkeys(options.__annotations__, options)
        elif name != "self":
            owners[name] = function
    return owners


@functools.cache
def _hints(function: Any) -> dict[str, Any]:
    owners = _keywords(function)
    by_owner = {owner: typing.get_type_hints(owner) for owner in set(owners.values())}
    return {name: by_owner[owner].get(name) for name, owner in owners.items()}


def _unknown_keyword(function: Any, given: Collection[str]) -> PanopticEvalError:
    known = _keywords(function)
    unknown = next(name for name in given if name not in known)
    return PanopticEvalError(f"There is no option {unknown!r}. Options: {', '.join(known)}.")


def _word_findings(result: Any) -> None:
    for name in ("notices", "findings", "remaining"):
        findings = getattr(result, name, None)
        if findings:
            own = wording()
            findings[:] = [worded(finding, own) for finding in findings]


def _log_notices(result: Any, memory: dict[str, Any]) -> None:
    """Once for each code that `memory` has not seen."""
    notices = getattr(result, "notices", [])
    for code in dict.fromkeys(notice.code for notice in notices):
        logged = memory.setdefault("_logged_codes", set())
        if code not in logged:
            logged.add(code)
            log.warning("%s", describe(notice for notice in notices if notice.code == code))
