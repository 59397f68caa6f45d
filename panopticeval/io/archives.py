"""ZIP files, read in place: `a.zip/b/c.png` is a path like any other. Nothing is ever unpacked."""

from __future__ import annotations

import errno
import functools
import os
import posixpath
import re
import struct
from typing import TYPE_CHECKING, NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.typedefs import StrPath

if TYPE_CHECKING:
    from zipfile import ZipInfo

MAX_MEMBERS = 500_000
MAX_MEMBER_BYTES = 2 << 30
MAX_EXPANSION = 1032  # of the whole archive: deflate's limit, which only a bomb passes

_ZIP = re.compile(r"\.zip(?![^/\\])", re.IGNORECASE)
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of a name and an extra field


class Place(NamedTuple):
    """A path within an archive, whether or not anything is there."""

    archive: str
    name: str
    members: dict[str, ZipInfo]
    folders: frozenset[str]

    def read(self, limit: int = MAX_MEMBER_BYTES) -> bytes:
        """Raises OSError, as a file would. No handle is kept, so any thread or fork may call."""
        import zipfile
        import zlib

        if (member := self.members.get(self.name)) is None:
            raise OSError(errno.ENOENT, "the archive has no such file")
        if member.file_size > (limit := min(limit, MAX_MEMBER_BYTES)):
            raise OSError(errno.EFBIG, f"it has {member.file_size:,} bytes; the limit is {limit:,}")
        if member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise OSError(errno.EINVAL, "it is encrypted, or not deflated; zip it plainly")
        try:
            with open(self.archive, "rb") as file:
                file.seek(member.header_offset)
                file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
                return zipfile.ZipExtFile(file, "r", member).read(member.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError):
            raise OSError(errno.EIO, "the archive is damaged") from None


def in_archive(path: StrPath) -> Place | None:
    """None for a path that neither is a ZIP file nor leads through one."""
    text = os.fspath(path)
    for found in _ZIP.finditer(text) if ".zip" in text.lower() else ():
        if os.path.isfile(archive := text[: found.end()]):
            status = os.stat(archive)
            index = _index(archive, status.st_size, status.st_mtime_ns, status.st_ino)
            name = posixpath.normpath(text[found.end() + 1 :].replace("\\", "/"))
            return Place(archive, "" if name == "." else name, *index)
    return None


def stays_with(origin: StrPath, path: StrPath) -> bool:
    """False where `origin` is in a ZIP, and `path`, which it led to, is not in the same one."""
    if (own := in_archive(origin)) is None:
        return True
    other = in_archive(os.path.normpath(path))
    return other is not None and os.path.samefile(own.archive, other.archive)


@functools.lru_cache(4)
def _index(path: str, size: int, *_: int) -> tuple[dict[str, ZipInfo], frozenset[str]]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            listed = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise PanopticEvalError(f"{path} cannot be read as a ZIP: {error}.") from None
    if len(listed) > MAX_MEMBERS:
        raise PanopticEvalError(f"{path} has {len(listed):,} files; the limit is {MAX_MEMBERS:,}.")
    if sum(member.file_size for member in listed) > MAX_EXPANSION * size:
        raise PanopticEvalError(f"{path} expands more than {MAX_EXPANSION:,} times, the limit.")
    members: dict[str, ZipInfo] = {}
    for member in listed:
        name = member.filename.replace("\\", "/").removeprefix("./")
        is_file = name.rpartition("/")[2] and name[0] != "/" and ".." not in name.split("/")
        if is_file and members.setdefault(name, member) is not member:
            raise PanopticEvalError(f"{path} holds two files named {name!r}. Zip it again.")
    parents = [parent.split("/") for parent in {name.rpartition("/")[0] for name in members}]
    return members, frozenset("/".join(p[:n]) for p in parents for n in range(len(p) + 1))
