"""Files and folders, on disk or in a ZIP, read within stated limits."""

from __future__ import annotations

import contextlib
import errno
import gc
import io
import json
import mmap
import ntpath
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from panopticeval.calls import note_document
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, fatal
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.archives import in_archive, stays_with
from panopticeval.text import reason
from panopticeval.typedefs import StrPath

MAX_JSON_BYTES = 2 << 30  # COCO's train2017 panoptic JSON is under a tenth of this
MAX_LIST_BYTES = 256 << 20
_SMALLEST_MAPPED = 256 << 20


@contextlib.contextmanager
def naming_if_out_of_memory(file: StrPath | None) -> Iterator[None]:
    """A file within the limits may still need more memory than there is."""
    try:
        yield
    except MemoryError:
        raise out_of_memory(file) from None


def out_of_memory(file: StrPath | None) -> PanopticEvalError:
    return PanopticEvalError(
        f"{file}: out of memory while reading it.",
        Phrase("Fewer ", Option("workers"), " need less."),
    )


def read_limited(path: StrPath, limit: int, report: Reporter) -> bytes:
    note_document(path)
    try:
        if (place := in_archive(path)) is not None and place.name:
            return place.read(limit)
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            problem = "is a folder." if stat.S_ISDIR(status.st_mode) else "is not a regular file."
        elif status.st_size > limit:
            problem = f"has {status.st_size:,} bytes; the limit is {limit:,}."
        else:
            return Path(path).read_bytes()
    except PanopticEvalError:
        raise
    except MemoryError:
        raise out_of_memory(path) from None
    except FileNotFoundError as error:
        problem = f"cannot be read: {reason(error)}."
        raise fatal(report, rules.UNREADABLE_FILE, problem, "Check the path.") from None
    except (OSError, ValueError) as error:
        problem = f"cannot be read: {reason(error)}."
    raise fatal(report, rules.UNREADABLE_FILE, problem)


def map_limited(path: StrPath, limit: int, report: Reporter) -> memoryview:
    """As `read_limited`, but a large file is mapped, so that its header can refuse it unread."""
    with contextlib.suppress(OSError, ValueError):  # `read_limited` says what is wrong
        if _SMALLEST_MAPPED <= os.path.getsize(path) <= limit:
            note_document(path)
            with open(path, "rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return memoryview(read_limited(path, limit, report))


def read_json(
    path: StrPath, report: Reporter, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parse a JSON file in any Unicode encoding, or report why not and raise Refused."""
    return parse_json(read_limited(path, MAX_JSON_BYTES, report), report, object_hook)


def parse_json(
    data: bytes, report: Reporter, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    if data.startswith(b"PK\3\4"):
        raise fatal(report, rules.UNREADABLE_FILE, "is a ZIP archive; its name must end in .zip.")
    try:
        with collector_paused():
            if object_hook is None:
                return _decoded(data)
            return json.loads(data, object_hook=object_hook)
    except MemoryError:
        raise out_of_memory(report.file) from None
    except RecursionError:
        problem = "is nested too deeply."
    except UnicodeDecodeError as error:
        problem = f"is not Unicode text (byte {error.start}); save it as UTF-8."
    except ValueError as error:
        problem = f"is not valid JSON: {error}." if data.strip() else "is empty."
    raise fatal(report, rules.UNREADABLE_FILE, problem)


def _decoded(data: bytes) -> Any:
    import msgspec

    try:
        return msgspec.json.decode(data)  # several times as fast with coordinates
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data)  # takes NaN and other encodings too, and words the errors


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


def files_in(folder: Path) -> list[str]:
    """The sorted relative names of the files below a folder, without hidden ones."""
    if not is_folder(folder):
        raise PanopticEvalError(f"{folder} is not a folder.")
    if (place := in_archive(folder)) is not None:
        prefix = place.name and f"{place.name}/"
        names = [name[len(prefix) :] for name in place.members if name.startswith(prefix)]
        return sorted(name for name in names if all(map(is_visible, name.split("/"))))

    def fail(error: OSError) -> None:
        raise error

    names, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            raise PanopticEvalError(f"{parent} leads to {real}, which was already read.")
        seen.add(real)
        folders[:] = filter(is_visible, folders)
        prefix = Path(parent).relative_to(folder).as_posix() + "/"
        names += [(prefix + name).removeprefix("./") for name in files if is_visible(name)]
    return sorted(names)


def names_in(folder: Path) -> list[str]:
    """What lies directly in a folder, in any order; nothing if it cannot be listed."""
    place = in_archive(folder)
    if place is not None:
        return files_in(folder) if place.name in place.folders else []
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def first_folder(folder: Path, *relatives: str) -> list[Path]:
    """The first of these that exists, if any. None lies outside a ZIP that `folder` is in."""
    places = (Path(os.path.normpath(folder / relative)) for relative in relatives)
    return [place for place in places if is_folder(place) and stays_with(folder, place)][:1]


def is_visible(name: str) -> bool:
    return name[:1] != "." and name not in ("__MACOSX", "Thumbs.db")


def is_folder(path: StrPath) -> bool:
    place = in_archive(path)
    return os.path.isdir(path) if place is None else place.name in place.folders


def is_file(path: StrPath) -> bool:
    place = in_archive(path)
    return os.path.isfile(path) if place is None else place.name in place.members


def open_binary(path: StrPath) -> BinaryIO:
    """For reading. Raises OSError."""
    place = in_archive(path)
    if place is not None:
        return io.BytesIO(place.read())
    if stat.S_ISFIFO(os.stat(path).st_mode):  # opening it would wait for a writer
        raise OSError(errno.EINVAL, "it is not a regular file", os.fspath(path))
    return open(path, "rb")


def read_start(path: StrPath, count: int) -> bytes:
    """Up to `count` bytes, without unpacking the rest of a zipped file. Raises OSError."""
    place = in_archive(path)
    if place is not None:
        return place.read_start(count)
    with open_binary(path) as file:
        return file.read(count)


def read_bytes(path: StrPath) -> bytes:
    """Raises OSError."""
    with open_binary(path) as file:
        return file.read()


def is_yaml(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_lines(path: StrPath) -> list[str]:
    """A list in a text file, without quotes, blank lines and comments."""
    data = read_limited(path, MAX_LIST_BYTES, Reporter([], "gt", path))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise PanopticEvalError(
            f"{path} is not Unicode text (byte {error.start}); save it as UTF-8."
        ) from None
    if "\0" in text:
        raise PanopticEvalError(f"{path} holds null characters: it is damaged, or not text.")
    with naming_if_out_of_memory(path):
        lines = (line.strip() for line in text.splitlines())
        words = (line.strip("\"'") for line in lines if not line.startswith("#"))
        return [word for word in words if word]
