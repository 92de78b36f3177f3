import pytest

from napari_reg.samples import shg_bf


@pytest.fixture(scope="session")
def core():
    """Simulated SHG and H&E, from another simulator than the one that the network learnt from."""
    return shg_bf()
