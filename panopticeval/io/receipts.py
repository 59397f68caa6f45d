"""What our outputs wrote into a folder of splits. PNGs carry a mark; other files cannot."""

from __future__ import annotations

import contextlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

RECEIPT = ".panopticeval"
_OUTPUTS = "/outputs"  # the other keys are file names, which hold no slash

Contents = dict[str, str]  # of one output, by name: "file", or a folder's kind


@dataclass(frozen=True)
class Receipt:
    checksums: dict[str, int]
    outputs: list[Contents]  # several may share a folder, as folds with their own data.yaml do

    @classmethod
    def of(cls, folder: Path) -> Receipt:
        with contextlib.suppress(OSError, ValueError, TypeError):
            checksums = dict(json.loads((folder / RECEIPT).read_bytes()))
            if _OUTPUTS not in checksums:
                return cls(checksums, _outputs_in_version_0_2(list(checksums)))
            outputs = checksums.pop(_OUTPUTS)
            return cls(checksums, [dict(contents) for contents in outputs])
        return cls({}, [])

    def vouches_for(self, path: Path) -> bool:
        return self.checksums.get(path.name) == checksum(path)

    def stale_after(self, new: Contents) -> Contents:
        """The rest of each earlier output of which `new` replaces a part."""
        stale: Contents = {}
        for contents in self.outputs:
            if contents.items() & new.items():
                stale |= {name: kind for name, kind in contents.items() if name not in new}
        return stale

    def text_after(self, new: Contents, checksums: dict[str, int]) -> str:
        stale = self.stale_after(new)
        kept = {name: value for name, value in self.checksums.items() if name not in stale}
        others = [contents for contents in self.outputs if not contents.items() & new.items()]
        return json.dumps({**kept, **checksums, _OUTPUTS: [*others, new]}, sort_keys=True) + "\n"


def checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _outputs_in_version_0_2(names: list[str]) -> list[Contents]:
    """It listed no folders, and did not say which of several outputs wrote a file."""
    if sum(name.endswith((".yaml", ".yml")) for name in names) > 1:
        return []
    contents = dict.fromkeys(names, "file")
    for stem in (name.removesuffix(".json") for name in names if name.endswith(".json")):
        contents |= {stem: "mask", f"{stem}_semantic": "map", f"{stem}_stuff": "map"}
    return [contents]
