"""Plant copies of real photographs, and count how many are found and how many others are taken for
twins: python -m benchmarks.twins FOLDER"""

from __future__ import annotations

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from panopticeval.tools.twins import picture_keys


def _hue(image: Image.Image) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda value: (value + 18) % 256), *rest]).convert("RGB")


def _noisy(image: Image.Image) -> Image.Image:
    noise = np.random.default_rng(0).normal(0, 12, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def _cropped(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((width // 20, height // 20, width - width // 20, height - height // 20))


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG quality 20": lambda image: image,
    "A third of the size": lambda image: image.resize((image.width // 3, image.height // 3)),
    "Stretched to 416x416": lambda image: image.resize((416, 416)),
    "Mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "A quarter turn": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "Grey": lambda image: image.convert("L"),
    "25% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "Gamma 0.6": lambda image: image.point(lambda value: round(255 * (value / 255) ** 0.6)),
    "Hue turned by 25 degrees": _hue,
    "Blurred": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "Noisy": _noisy,
    "Mirrored, stretched and darker": lambda image: ImageEnhance.Brightness(
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).resize((320, 320))
    ).enhance(0.75),
    "5% cropped from each side": _cropped,
    "Turned by 5 degrees": lambda image: image.rotate(5, Image.Resampling.BILINEAR),
}


def found(originals: Sequence[Path], change: str, folder: Path) -> int:
    """How many copies are tied to their originals. Each kind is planted alone, so that no copy is
    found by way of another."""
    copies = [folder / f"{at}.jpg" for at in range(len(originals))]
    for original, copy in zip(originals, copies, strict=True):
        with Image.open(original) as image:
            changed = CHANGES[change](image.convert("RGB"))
        changed.save(copy, quality=20 if change.startswith("JPEG") else 85)
    keys = picture_keys([*originals, *copies])
    return sum(keys[at] == keys[len(copies) + at] for at in range(len(copies)))


def alarms(originals: Sequence[Path]) -> int:
    """How many photographs are tied to another."""
    return sum(count for count in Counter(picture_keys(originals)).values() if count > 1)


if __name__ == "__main__":
    photographs = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    print(f"{alarms(photographs)} of {len(photographs)} photographs are tied to another.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in CHANGES:
            print(f"| {name} | {found(photographs, name, Path(scratch))} |", flush=True)
