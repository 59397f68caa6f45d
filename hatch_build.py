"""On a Python that is too old, say so. pip would first fail to find one of the dependencies."""

import sys

from hatchling.metadata.plugin.interface import MetadataHookInterface


class PythonCheck(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        if sys.version_info < (3, 10):  # noqa: UP036
            sys.exit(
                f"panopticeval needs Python 3.10 or later, but this is {sys.version.split()[0]}. "
                "Install it apart, with `uv tool install` or `pipx install`, and call the command: "
                "see docs/installing.md."
            )
