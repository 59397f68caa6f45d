import shutil

import pytest

from tests.support import DEMO, run


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture(scope="package")
def pages(tmp_path_factory):
    """The demo's reports on one model and on two, with slices."""
    folder = tmp_path_factory.mktemp("pages")
    rows = "".join(f"{image},{'night' if image % 3 else 'day'}\n" for image in range(1, 25))
    (folder / "light.csv").write_text("image_id,light\n" + rows)
    options = "--images", 2, "--by", "light", "--attributes", folder / "light.csv"
    for name, models in (("one", ["pred.json"]), ("two", ["pred.json", "pred_b.json"])):
        files = (DEMO / file for file in ("data.yaml", *models))
        assert run("report", *files, "-o", folder / f"{name}.html", *options).exit_code == 0
    return {name: folder / f"{name}.html" for name in ("one", "two")}
