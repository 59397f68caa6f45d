"""Seeded ways to damage a file, and the loop that tries them.

A damaged file must be read or refused, quickly. PANOPTICEVAL_FUZZ=100 tries 100 times as many.
"""

import copy
import json
import os
import random
import re
import time

import pytest

import panopticeval as pe

SCALE = int(os.environ.get("PANOPTICEVAL_FUZZ", "1"))
MOST_SECONDS = 20  # of the processor, for one small file; compiling kernels counts too

NUMBERS = [0, 1, 2, 3, 8, 127, 128, 255, 256, 65535, 65536, 2**31 - 1, 2**31, 2**32 - 1]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 255, 2**24, 2**31, 2**32, 2**63, -(2**63) - 1, 10**400),
    *(0.5, -0.0, 1e308, float("nan"), float("inf"), "", " ", "1", "a", "\0", "\ud800", "é", "../a"),
    *("9" * 5000, [], [[]], [0], [None], ["a"], [{}], {}, {"id": 1}, {"": None}),
]
WORDS = [
    *(bytes([sign]) for sign in b"\0\t\n\r \"#%&'*,-./:;<>?@[\\]{|}~\xff"),
    *(b"-1", b"0", b"1e999", b"nan", b"inf", b"null", b"true", b"9" * 20, b"9" * 5000),
    *(b"\xef\xbb\xbf", b"\\ud800", b"\\u0000", "²".encode(), "\u2028".encode(), b"[" * 2000),
]


def damaged_bytes(data, rng):
    """What a disk, a transfer or a faulty writer does."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, kind = rng.randrange(len(data) or 1), rng.randrange(12)
        if kind < 4 and data:
            data[at] ^= 1 << rng.randrange(8)
        elif kind < 6:
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 9:
            size = rng.choice([1, 2, 4])
            number = rng.choice(NUMBERS) % 256**size
            at -= at % size
            data[at : at + size] = number.to_bytes(size, rng.choice(["little", "big"]))
        elif kind == 9:
            data[at : at + rng.randrange(9)] = rng.randbytes(rng.randrange(9))
        elif kind == 10:
            data[at : at + 16] = bytes(len(data[at : at + 16]))
        else:
            del data[at:]
    return bytes(data)


def damaged_text(data, rng, more_words=()):
    """What an editor does: words and signs are lost, repeated, replaced or added."""
    tokens = re.findall(rb"\w+|\W", data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(len(tokens) or 1)
        word = rng.choice(rng.choice([WORDS, more_words or WORDS, tokens or WORDS]))
        tokens[at : at + 1] = rng.choice([[], [word], [word], [word, *tokens[at : at + 1]]])
    return b"".join(tokens)


def damaged_value(document, rng):
    """What a faulty program writes: a value at any depth is lost, repeated or of another kind."""
    root = [copy.deepcopy(document)]
    for _ in range(rng.choice([1, 1, 2])):
        places = list(_places(root))
        parent, key = rng.choice(places)
        kind = rng.randrange(8)
        if kind == 0 and parent is not root:
            del parent[key]
        elif kind == 1 and isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        elif kind == 2:
            other, other_key = rng.choice(places)
            parent[key] = copy.deepcopy(other[other_key])
        elif kind == 3 and isinstance(parent[key], str):
            parent[key] = damaged_text(parent[key].encode(errors="replace"), rng).decode("latin-1")
        else:
            parent[key] = copy.deepcopy(rng.choice(VALUES))
    return root[0]


def _places(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], (dict, list)):
            yield from _places(container[key])


def damaged_json(data, rng):
    if rng.random() < 0.2:
        return damaged_text(data, rng)
    return json.dumps(damaged_value(json.loads(data), rng)).encode()


def fuzz(path, sound, damage, read, rounds, *, names_file=True):
    """Write damaged copies of the `sound` contents to `path`, and call `read` after each.

    Returns each (sound, damaged, outcome) that was not refused.
    """
    for data in sound:
        path.write_bytes(data)
        read()
    accepted, refusals = [], 0
    for seed in range(rounds * SCALE):
        rng = random.Random(seed)
        original = rng.choice(sound)
        data = damage(original, rng)
        path.unlink()  # overwriting would wait for the disk
        path.write_bytes(data)
        start = time.process_time()
        try:
            accepted.append((original, data, read()))
        except pe.PanopticEvalError as error:
            refusals += 1
            assert "out of memory" not in str(error), f"seed {seed}"
            assert path.name in str(error) or not names_file, f"seed {seed}: {error}"
        except Exception as error:
            pytest.fail(f"seed {seed} left {path}, which raises {error!r}")
        assert time.process_time() - start < MOST_SECONDS, f"seed {seed}"
    assert refusals, "no damage reached the reader"
    return accepted
