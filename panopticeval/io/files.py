"""Reading JSON within stated limits, and keeping file names inside their folder."""

from __future__ import annotations

import contextlib
import gc
import json
import ntpath
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from panopticeval.checks import rules
from panopticeval.checks.findings import Refused, Reporter, Rule
from panopticeval.typedefs import StrPath

MAX_JSON_BYTES = 2 << 30  # COCO's train2017 panoptic JSON is under a tenth of this


def fatal(report: Reporter, rule: Rule, message: str) -> Refused:
    """Report a defect that leaves nothing more to read, and return the exception to raise."""
    report(rule, message)
    return Refused(report.findings[-1:])


def read_limited(path: StrPath, limit: int, report: Reporter) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            problem = "is a folder." if stat.S_ISDIR(status.st_mode) else "is not a regular file."
        elif status.st_size > limit:
            problem = f"has {status.st_size:,} bytes; the limit is {limit:,}."
        else:
            return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        problem = f"cannot be read: {getattr(error, 'strerror', None) or error}."
    raise fatal(report, rules.UNREADABLE_FILE, problem)


def read_json(
    path: StrPath, report: Reporter, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parse a JSON file in any Unicode encoding, or report why not and raise Refused."""
    data = read_limited(path, MAX_JSON_BYTES, report)
    if data.startswith(b"PK\3\4"):
        raise fatal(report, rules.UNREADABLE_FILE, "is a ZIP archive; unpack it and name its JSON.")
    try:
        with collector_paused():
            return json.loads(data, object_hook=object_hook)
    except RecursionError:
        problem = "is nested too deeply."
    except UnicodeDecodeError as error:
        problem = f"is not Unicode text (byte {error.start}); save it as UTF-8."
    except ValueError as error:
        problem = f"is not valid JSON: {error}." if data.strip() else "is empty."
    raise fatal(report, rules.UNREADABLE_FILE, problem)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Building many small containers otherwise sets off one useless collection after another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def inside_folder(file_name: str) -> str | None:
    """`file_name` with forward slashes, or None where it could lead outside its folder."""
    name = file_name.replace("\\", "/")
    if "/" in name or ":" in name or name == "..":
        parts = name.split("/")
        has_drive = ntpath.splitdrive(name)[0] and (os.name == "nt" or name[2:3] == "/")
        if not parts[0] or ".." in parts or has_drive:
            return None
        return "/".join(part for part in parts if part not in ("", "."))
    return name
