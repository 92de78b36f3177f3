"""One real napari window for all the tests here, with a fresh dock for each."""

import os
import sys

import pytest
from plugin.user import User


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_REG_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(scope="session")
def window(request):
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        pytest.skip("needs a display; run the tests under xvfb-run")
    request.getfixturevalue("qapp")
    import napari
    from napari.settings import get_settings

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(get_settings()), "save", lambda *_, **__: None)
        get_settings().application.window_state = None  # its last layout would size the views
        viewer = napari.Viewer()
        viewer.window.resize(1366, 730)
        yield viewer
        viewer.close()


@pytest.fixture
def user(window, qtbot, monkeypatch, state_directory):
    user = User(window, qtbot, monkeypatch)
    yield user
    user.close_dock()
    window.dims.ndisplay = 2
    window.layers.clear()
