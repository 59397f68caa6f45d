from __future__ import annotations

import compileall
import contextlib
import importlib
import importlib.metadata
import logging
import pkgutil
import platform
import tempfile
from pathlib import Path

import click

import panopticeval
from benchmarks import suites
from benchmarks.harness import HEADER, Bench
from benchmarks.workloads import Workloads
from panopticeval.io.workers import usable_cpus

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
_PACKAGES = (
    "panopticeval numpy numba msgspec deflate pillow hotcoco vernier torchmetrics pycocotools"
)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SUITES))
@click.option("--truth", type=_FILE, help="Any panoptic JSON.  [default: generated scenes]")
@click.option("--pred", type=_FILE, help="Its predictions.  [default: generated from the truth]")
@click.option("--keep", type=Path, help="Folder in which to keep this truth's workloads for reuse.")
@click.option("--repeats", default=3, show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Share of each workload's images.")
def main(
    names: tuple[str, ...],
    truth: Path | None,
    pred: Path | None,
    keep: Path | None,
    repeats: int,
    scale: float,
) -> None:
    """Run benchmark suites (all by default) and print Markdown tables."""
    logging.getLogger("panopticeval").setLevel(logging.ERROR)  # no notices among the rows
    # As pip did for the peers; an editable install may have no bytecode.
    compileall.compile_dir(Path(panopticeval.__file__).parent, quiet=1)
    versions = []
    for package in _PACKAGES.split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    machine = f"{usable_cpus()} CPUs, {platform.machine()}, Python {platform.python_version()}"
    click.echo(f"{machine}; {', '.join(versions)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Workloads(keep or Path(folder), truth, pred), repeats, scale)
        for name in names or SUITES:
            click.echo(f"\n## {name}\n\n{HEADER}")
            for row in importlib.import_module(f"benchmarks.suites.{name}").run(bench):
                click.echo(str(row))


main()
