"""ZIP files, read in place: `a.zip/b/c.png` is a path like any other. Nothing is ever unpacked."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import posixpath
import re
import struct
import unicodedata
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.text import reason, shown
from panopticeval.typedefs import StrPath

if TYPE_CHECKING:
    from zipfile import ZipInfo

MAX_MEMBERS = 500_000
MAX_MEMBER_BYTES = 2 << 30
MAX_DEPTH = 64  # folders above a member
MAX_EXPANSION = 1032  # of the whole archive: deflate's limit, which only a bomb passes
# Parsed text takes up to 30 times its size in memory. Annotations deflate 5 to 50 times.
MAX_TEXT_EXPANSION, _SMALL_TEXT_BYTES = 200, 4 << 20
_TEXT_SUFFIXES = (".json", ".txt", ".csv", ".tsv")

_ZIP = re.compile(r"\.zip(?![^/\\])", re.IGNORECASE)
_LOCAL_HEADER = struct.Struct("<14xI8xHH")  # a checksum; the lengths of a name and an extra field
_ENCRYPTED, _CRC_FOLLOWS, _UTF8_NAME = 1, 1 << 3, 1 << 11  # flags
_END_BYTES = (1 << 16) + 98  # the records that end an archive, with the longest comment


class Place(NamedTuple):
    """A path within an archive, whether or not anything is there.

    Reading raises OSError, as a file would. No handle is kept, so any thread or fork may read.
    """

    archive: str
    name: str
    members: dict[str, ZipInfo]
    folders: frozenset[str]

    def _error(self, code: int, problem: str) -> OSError:
        return OSError(code, problem, f"{self.archive}/{self.name}")

    @property
    def member(self) -> ZipInfo:
        if self.name not in self.members:
            raise self._error(errno.ENOENT, "the archive has no such file")
        return self.members[self.name]

    def read(self, limit: int = MAX_MEMBER_BYTES) -> bytes:
        size, limit = self.member.file_size, min(limit, MAX_MEMBER_BYTES)
        if size > limit:
            raise self._error(errno.EFBIG, f"it has {size:,} bytes; the limit is {limit:,}")
        is_large_text = size > _SMALL_TEXT_BYTES and self.name.lower().endswith(_TEXT_SUFFIXES)
        if is_large_text and size > MAX_TEXT_EXPANSION * self.member.compress_size:
            problem = f"it expands more than {MAX_TEXT_EXPANSION} times, the limit for zipped text"
            raise self._error(errno.EFBIG, f"{problem}; unzip it")
        return self.read_start(size + 1)  # to its end, where the checksum is compared

    def read_start(self, count: int) -> bytes:
        import zipfile
        import zlib

        member = self.member
        if member.flag_bits & _ENCRYPTED or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise self._error(errno.EINVAL, "it is encrypted, or not deflated; zip it plainly")
        damage = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, ValueError)
        with contextlib.suppress(*damage), open(self.archive, "rb") as file:
            file.seek(member.header_offset)
            crc, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            if _agrees(member, file.read(name_length), crc):
                file.seek(extra_length, os.SEEK_CUR)
                return zipfile.ZipExtFile(file, "r", member).read(count)
        raise self._error(errno.EIO, "the archive is damaged")


def _agrees(member: ZipInfo, name: bytes, crc: int) -> bool:
    """No checksum covers an archive's directory, but each member's own header repeats it."""
    listed = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_NAME else "cp437")
    is_same_name = name.replace(b"\\", b"/") == listed.replace(b"\\", b"/")
    return is_same_name and bool(member.flag_bits & _CRC_FOLLOWS or crc == member.CRC)


def in_archive(path: StrPath) -> Place | None:
    """None for a path that neither is a ZIP file nor leads through one."""
    text = os.fspath(path)
    for found in _ZIP.finditer(text) if ".zip" in text.lower() else ():
        archive = text[: found.end()]
        if os.path.isfile(archive):
            status = os.stat(archive)
            members, folders = _index(archive, status.st_size, status.st_mtime_ns, status.st_ino)
            name = posixpath.normpath(text[found.end() + 1 :].replace("\\", "/"))
            if not name.isascii():  # macOS stores é as e and an accent, and finds it by either
                forms = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
                name = next((own for own in forms if own in members or own in folders), name)
            return Place(archive, "" if name == "." else name, members, folders)
    return None


def stays_with(origin: StrPath, path: StrPath) -> bool:
    """False where `origin` is in a ZIP, and `path`, which it led to, is not in the same one."""
    if (own := in_archive(origin)) is None:
        return True
    other = in_archive(os.path.normpath(path))
    return other is not None and os.path.samefile(own.archive, other.archive)


@functools.lru_cache(4)
def _index(path: str, size: int, *_: int) -> tuple[dict[str, ZipInfo], frozenset[str]]:
    listed = _listed_members(path, size)
    if sum(member.file_size for member in listed) > MAX_EXPANSION * size:
        raise PanopticEvalError(f"{path} expands more than {MAX_EXPANSION:,} times, the limit.")
    members: dict[str, ZipInfo] = {}
    folders: set[str] = set()
    for member in listed:
        name = _decoded_name(member).replace("\\", "/").removeprefix("./")
        if name.count("/") > MAX_DEPTH:
            raise PanopticEvalError(
                f"{path} holds {shown(name)} more than {MAX_DEPTH} folders deep, the limit."
            )
        folder, _slash, base_name = name.rpartition("/")
        if not base_name or name[0] == "/" or ".." in name.split("/"):
            continue
        if members.setdefault(name, member) is not member:
            raise PanopticEvalError(f"{path} holds two files named {name!r}. Zip it again.")
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return members, frozenset(folders)


def _listed_members(path: str, size: int) -> list[ZipInfo]:
    import zipfile

    try:
        with open(path, "rb") as file:
            count = _declared_count(file, size)
            listed = zipfile.ZipFile(file).infolist() if count <= MAX_MEMBERS else []
    except (zipfile.BadZipFile, struct.error, NotImplementedError, OSError, ValueError) as error:
        raise PanopticEvalError(f"{path} cannot be read as a ZIP: {reason(error)}.") from None
    most = max(count, len(listed))
    if most > MAX_MEMBERS:
        raise PanopticEvalError(f"{path} has {most:,} files; the limit is {MAX_MEMBERS:,}.")
    # zipfile loses members silently where a length is damaged. Some writers let the count wrap.
    if count != 0xFFFF and (count - len(listed)) % (1 << 16):
        raise PanopticEvalError(f"{path} is damaged: it lists {len(listed):,} of {count:,} files.")
    return listed


def _declared_count(file: BinaryIO, size: int) -> int:
    """From the record that ends an archive, or from the ZIP64 record before it."""
    file.seek(max(0, size - _END_BYTES))
    tail = file.read()
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise ValueError("it is cut short, or another kind of file")
    if end >= 76 and tail.startswith(b"PK\6\6", end - 76):
        return struct.unpack_from("<Q", tail, end - 44)[0]
    return struct.unpack_from("<H", tail, end + 10)[0]


def _decoded_name(member: ZipInfo) -> str:
    """Info-ZIP and macOS write UTF-8 without its flag, which zipfile takes for code page 437."""
    if not (member.flag_bits & _UTF8_NAME or member.filename.isascii()):
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
