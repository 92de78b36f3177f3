import pytest

from napari_reg.samples import shg_bf
from napari_reg.stages import LandmarkFit
from napari_reg.workspace import Workspace


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_REG_STATE", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def slide():
    return shg_bf()


@pytest.fixture
def workspace(slide):
    return Workspace(slide.fixed, slide.moving)


@pytest.fixture
def finish():
    def finish(workspace, recipe, **options):
        workspace.register(recipe, **options)
        run = workspace.run
        run.wait()
        workspace.poll()
        assert not run.error

    return finish


@pytest.fixture
def registered(workspace, slide, finish):
    """Work whose automatic result is the true transform, by way of its 15 pairs."""
    workspace.add_landmarks(slide.landmarks.as_role("fit"), "Import")
    finish(workspace, (LandmarkFit(model="affine"),))
    return workspace
