import zipfile
from pathlib import Path

from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    """An editable install finds the manifest, templates and weights even if a wheel lacks them."""
    monkeypatch.chdir(ROOT)
    source = ROOT / "src"
    wanted = {
        path.relative_to(source).as_posix()
        for path in source.glob("napari_reg/**/[!.]*.*")
        if path.parent.name != "__pycache__"
    }

    with zipfile.ZipFile(tmp_path / build_wheel(tmp_path)) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}

    assert "napari_reg/napari.yaml" in packed
    assert packed == wanted
