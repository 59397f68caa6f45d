"""Write a panoptic dataset or submission, whole or not at all."""

from __future__ import annotations

import contextlib
import os
import threading
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

from typing_extensions import Self

from panopticeval.calls import Inputs, public
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.formats.coco_panoptic.entries import EncodedImage, Encoder, is_zip
from panopticeval.formats.panoptic import as_panoptic
from panopticeval.io.guard import Folder
from panopticeval.io.json_text import json_list, json_text, plain
from panopticeval.io.outputs import save_mask, staged, write_durably
from panopticeval.io.saving import output_suffix
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import ImageId, StrPath


class PanopticWriter:
    """Write `X.json` and the masks in `X/`; or, for `X.zip`, both inside a COCO submission.

    Nothing appears until the `with` block ends without an error. Records get `area`, `bbox` and
    `iscrowd` from the pixels and keep their other keys. `extra` holds further top-level keys,
    such as `info`. `overwrite` replaces the JSON and masks that we wrote, but never `inputs`, nor
    the files of a dataset given as `categories`.
    """

    @public
    def __init__(
        self,
        path: StrPath,
        categories: Iterable[Mapping[str, Any]],
        *,
        overwrite: bool = False,
        extra: Mapping[str, Any] | None = None,
        inputs: Iterable[StrPath | None] = (),
    ) -> None:
        self.path = Path(path)
        output_suffix(self.path, [".json", ".zip"])
        report = Reporter([])
        known = Categories.of(categories)
        known.check_isthing(report)
        if report.findings:
            raise Refused(report.findings)
        in_memory = known.from_names or hasattr(categories, "categories")  # as a dataset's items
        self._categories = known.coco_records(in_memory=in_memory)
        self._encoder = Encoder(self.path, dict(zip(known.memory_ids, known.isthing, strict=True)))
        # As text at once, so that a value that JSON cannot hold fails before any mask is made.
        self._extra = {str(key): json_text(value) for key, value in (extra or {}).items()}
        self._overwrite = overwrite
        self._target = self.path.absolute()  # the working folder may change before the end
        kept = [Path(path).absolute() for path in inputs if path is not None]
        self._inputs: list[Inputs] = [kept.copy]
        if hasattr(categories, "source"):
            self._inputs.append(lambda: categories.source.files())
        self._lock = threading.Lock()
        self._masks: Path | None = None

    @public
    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._main, self._masks = stack.enter_context(
                staged_dataset(self._target, overwrite=self._overwrite, inputs=self._inputs)
            )
            stack.push(self._finish)
            self._stack = stack.pop_all()
        self._written: dict[str, tuple[int, EncodedImage]] = {}  # each with its place in the file
        self._claimed: set[tuple[str, str]] = set()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: Any, trace: TracebackType | None
    ) -> None:
        try:
            self._stack.__exit__(kind, error, trace)
        finally:
            self._masks = None

    def add(
        self,
        panoptic: Any,
        image_id: ImageId,
        *,
        file_name: str | None = None,
        image: Mapping[str, Any] | None = None,
        extra: Mapping[str, Any] | None = None,
        position: int | None = None,
        png: bytes | None = None,
    ) -> None:
        """Add one image. Threads may call this at once; `position` then fixes the order.

        `image` holds keys of its `images` entry, such as the photograph's `file_name`, and
        `extra` further keys of its annotation. The mask is named `file_name`, by default after
        the photograph or the id. Ids too large for a PNG are renumbered from 1. `png` is the RGB
        file that the mask was read from, which spares encoding it.
        """
        if self._masks is None:
            raise PanopticEvalError("Use PanopticWriter in a with block.")
        image_id = plain(image_id) if hasattr(image_id, "tolist") else image_id
        if type(image_id) not in (int, str):
            raise PanopticEvalError("add takes a Panoptic, then an integer or string image id.")
        entry, png = self._encoder.encode(
            as_panoptic(panoptic),
            image_id,
            file_name=file_name,
            image=image or {},
            extra=extra or {},
            png=png,
        )
        claims = self._claim(entry)
        try:
            save_mask(self._masks, entry.mask_name, png)
        except BaseException:  # the caller may go on, or try again
            with self._lock:
                self._claimed -= claims
            raise
        place = len(self._written) if position is None else position
        self._written[entry.key] = (place, entry)

    def _claim(self, entry: EncodedImage) -> set[tuple[str, str]]:
        # Names that differ only in case are one file on macOS and Windows.
        claims = {("image id", entry.key), ("mask name", entry.mask_name.casefold())}
        with self._lock:
            if taken := claims & self._claimed:
                raise PanopticEvalError("The {} {!r} was already written.".format(*min(taken)))
            self._claimed |= claims
        return claims

    def _lists(self, images: Sequence[str], annotations: Sequence[str]) -> dict[str, str]:
        """Top-level values as JSON text, from the texts of all records in their order."""
        return {"images": json_list(images), "annotations": json_list(annotations)}

    def _finish(self, kind: type[BaseException] | None, *_: Any) -> None:
        if kind is not None:
            return
        if not self._written:
            raise PanopticEvalError(f"No image was added, so {self.path} was not written.")
        entries = [entry for _, entry in sorted(self._written.values())]
        names, _, images, annotations = zip(*entries, strict=True)
        parts = self._extra | self._lists(images, annotations)
        parts["categories"] = json_list(map(json_text, self._categories))
        pieces: list[str] = []  # joined only once, since the lists are long
        for key, part in parts.items():
            pieces += [",\n" if pieces else "{", json_text(key), ":", part]
        text = "".join([*pieces, "}\n"])
        if not is_zip(self.path):
            write_durably(self._main, text.encode())
            return
        with zipfile.ZipFile(self._main, "w") as archive:
            archive.writestr(f"{self.path.stem}.json", text, zipfile.ZIP_DEFLATED)
            for name in names:
                archive.write(f"{self._masks}/{name}", f"{self.path.stem}/{name}")


@contextlib.contextmanager
def staged_dataset(
    path: Path, *, overwrite: bool, inputs: Sequence[Inputs] = ()
) -> Iterator[tuple[Path, Path]]:
    """A stand-in for X.json or X.zip, and an empty folder for the masks. Beside a JSON, that
    folder becomes X/."""
    folder = [] if is_zip(path) else [Folder(path.with_suffix(""), "mask")]
    if folder:
        _check_links(path)
    with staged([*folder, path], overwrite=overwrite, inputs=inputs) as stand_ins:
        masks = stand_ins[0].with_name("masks") if is_zip(path) else stand_ins[0]
        masks.mkdir(exist_ok=True)
        yield stand_ins[-1], masks


def _check_links(path: Path) -> None:
    """Writing through a link to only one half of another dataset would break that dataset."""
    masks = path.with_suffix("")
    real, real_masks = Path(os.path.realpath(path)), os.path.realpath(masks)
    if path.is_symlink() and os.path.realpath(real.with_suffix("")) != real_masks:
        raise PanopticEvalError(
            f"{path} is a link to {real}, which would get the new JSON without its masks. "
            "Name that file as the output, or remove the link."
        )
    owner = f"{real_masks}.json"
    if masks.is_symlink() and os.path.exists(owner) and Path(os.path.realpath(owner)) != real:
        raise PanopticEvalError(
            f"{masks} is a link to the masks of {owner}, which would lose them. "
            "Name that file as the output, or remove the link."
        )
