import pytest

from panopticeval.io import tensors


@pytest.fixture
def as_accelerator(monkeypatch):
    """Send CPU tensors along an accelerator's route. Gives the bytes of each copy to the host."""
    copies, to_host = [], tensors.to_host

    def counted(groups):
        size = sum(tensor.nbytes for group in groups for tensor in group)
        if size:
            copies.append(size)
        return to_host(groups)

    monkeypatch.setattr(tensors, "HOST_DEVICES", set())
    monkeypatch.setattr(tensors, "to_host", counted)
    return copies


@pytest.fixture(params=["cpu", "as accelerator", "cuda"])
def device(request):
    if request.param == "as accelerator":
        request.getfixturevalue("as_accelerator")
        return "cpu"
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
