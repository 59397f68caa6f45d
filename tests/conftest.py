import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT

SHARED = ROOT.parent / "shared" / "data"
ALLOWED_SKIPS = ("needs a GPU", "../shared is absent")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25 if os.environ.get("NUMBA_DISABLE_JIT") == "1" else 100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--grid",
        default="0",
        metavar="N|full",
        help="Beyond every pair of values in tests/grid: N random cells, or the full cross.",
    )


@pytest.fixture(scope="session")
def shared() -> Path:
    """Other people's data, which stays outside the project."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


def _fail_if_skipped(report):
    if not (report.skipped and os.environ.get("PANOPTICEVAL_NO_SKIPS")):
        return
    if not any(reason in str(report.longrepr) for reason in ALLOWED_SKIPS):
        report.outcome, report.longrepr = "failed", f"CI may not skip this: {report.longrepr}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    _fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _fail_if_skipped(report)
    return report
