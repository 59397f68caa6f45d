"""PNG files with any filter on any row, written from the specification."""

import struct
import zlib

import numpy as np


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, scanlines, depth=8, colour=2, interlaced=0, palette=b"", piece=1 << 20):
    stream = zlib.compress(scanlines)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
        + (chunk(b"PLTE", palette) if palette else b"")
        + b"".join(chunk(b"IDAT", stream[at : at + piece]) for at in range(0, len(stream), piece))
        + chunk(b"IEND", b"")
    )


def filtered(pixels, filters):
    """Scanlines of (H, W, bytes) pixels, with filters[row] on each row."""
    padded = np.pad(pixels.astype(int), ((1, 0), (1, 0), (0, 0)))
    left, above, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    candidates = np.stack([left, above, corner])
    nearest = np.abs(left + above - corner - candidates).argmin(axis=0)
    predictions = [0 * left, left, above, (left + above) // 2, np.choose(nearest, candidates)]
    return b"".join(
        bytes([kind]) + (pixels[row] - predictions[kind][row]).astype(np.uint8).tobytes()
        for row, kind in enumerate(filters)
    )
