import pytest
from batch.cores import Threads


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr("napari_reg.batch.running.LocalWorkers", Threads)
