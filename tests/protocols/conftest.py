import pytest

pytest.importorskip("scipy")
