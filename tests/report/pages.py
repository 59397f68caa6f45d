"""What tests of pages share: reading a page's data, and opening it in Chromium."""

import base64
import contextlib
import csv
import io
import json
import re
import zlib

import numpy as np
from PIL import Image

from tests.support import CAT, DOG, SKY, seg, write_pair

MARKUP = "</script><img src=x onerror=alert(1)>\"'&{{7*7}}"
UNDRAWN = ".found:empty, .card:not([data-drawn]), .whole:not([data-drawn])"


def _script(path, name):
    return re.search(f'<script id="{name}"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1]


def _unpacked(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))


def index_of(path):
    return _unpacked(_script(path, "index"))


def listing_in(path):
    """The first listing's data, and the rows that are pictured."""
    found = re.findall('<script class="listing"[^>]*>(.*?)</script>', path.read_text("utf-8"))
    return _unpacked(found[0]), _unpacked(found[1])


def pictures_of(path):
    """Each picture's drawing, with its `map` of cells and its `photograph`."""
    found = []
    for (width, height), _, jpeg, packed in json.loads(_script(path, "pictures")):
        drawing = _unpacked(packed)
        drawing["map"] = np.repeat(drawing["cells"], drawing["lengths"]).reshape(height, width)
        data = base64.b64decode(jpeg.partition(",")[2])
        found.append(drawing | {"photograph": Image.open(io.BytesIO(data)) if data else None})
    return found


def colours_along(picture, panel, xs):
    regions = picture["panels"][panel]["regions"]
    return [tuple(picture["regions"][regions[picture["map"][2, x]]][0]) for x in xs]


@contextlib.contextmanager
def opened(browser, path, width=1200, **emulated):
    """A page that must load nothing else, log nothing and open no dialog."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}, **emulated), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )
    try:
        page.goto(path.as_uri())
        drawn(page)
        yield page
    finally:
        page.close()
    assert set(events) == {path.as_uri()}, events


def drawn(page):
    page.wait_for_function(f"() => !document.querySelector('{UNDRAWN}')")


def follow(page, selector):
    page.locator(selector).first.click()
    drawn(page)
    return page.inner_text("#examples .found")


def saved_rows(page, section):
    with page.expect_download() as download:
        page.click(f"{section} .save")
    with open(download.value.path(), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(page, at):
    return page.locator(f"#classes tbody tr:visible > :nth-child({at})").all_inner_texts()


def bands(*ids):
    return np.tile(np.repeat(ids, 20), (60, 1))


def faulty(folder, name="cat"):
    """Ten bands: a match, its lost edge, a wrong class, a miss, and sky with an invented dog."""
    gt = bands(1, 1, 1, 1, 2, 2, 3, 4, 4, 4), [seg(1, CAT), seg(2, CAT), seg(3, CAT), seg(4, SKY)]
    pred = bands(5, 5, 5, 0, 6, 6, 0, 7, 7, 8), [seg(5, CAT), seg(6, DOG), seg(7, SKY), seg(8, DOG)]
    names = {CAT: name, DOG: "dog", SKY: "sky"}
    categories = [{"id": i, "name": n, "isthing": int(i != SKY)} for i, n in names.items()]
    return write_pair(folder, [gt], [pred], categories)
