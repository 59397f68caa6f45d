"""Names that say two files were made from one photograph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from panopticeval.formats.folders import photograph_stem

# Roboflow writes NAME.jpg as NAME_jpg.rf.HASH.jpg, and does so again each time it is uploaded.
_ROBOFLOW = re.compile(r"(_(jpe?g|png|tiff?|bmp|webp))*[._-]rf[._-][0-9a-f]{32}.*")
_WORDS = "aug(mented)?|copy|crop(ped)?|[hv]?flip(ped)?|resized|rotated|scaled"
_DERIVED = re.compile(rf"(( - |[ _-])({_WORDS})([ _-]?\d{{1,3}})?){{1,4}}$")
# More than this many files NAME_crop_N are a series, and NAME is no photograph.
_LARGEST_FAMILY = 16
_LONGEST_NAME = 1000


def original_names(file_names: Sequence[str | None]) -> list[str | None]:
    """For each file that is named as a copy or has one, what the original was called."""
    stems = [photograph_stem((name or "")[-_LONGEST_NAME:].casefold()) for name in file_names]
    uploads = [_ROBOFLOW.sub("", stem) for stem in stems]
    bases = [_DERIVED.sub("", upload) for upload in uploads]
    present = dict(zip(uploads, bases, strict=True))
    sizes = Counter(base for upload, base in present.items() if base != upload)

    def original(stem: str, upload: str, base: str) -> str | None:
        # "leaf_crop_1" and "leaf_crop_2" are two leaves, unless there is a "leaf".
        if 0 < sizes[base] <= _LARGEST_FAMILY and (base in present or re.search(r"\d", base)):
            return base
        return f"{upload}.rf" if upload != stem else None

    return list(map(original, stems, uploads, bases))
