from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli import app
from napari_reg.networks.features import load_network
from napari_reg.training import contrastive, features
from napari_reg.training.aligned_pairs import list_pairs
from napari_reg.training.features import own_examples, simulated_example
from napari_reg.training.loop import train as train_task
from napari_reg.training.simulated_tissue import Simulator

CORNERS = np.array([[0, 0], [149, 0], [0, 129], [149, 129]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A pair aligned as it is (a, b), and one that a transposition aligns (a, turned)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(features, "_TEST_PAIRS", 8)
    pixels = ndimage.gaussian_filter(np.random.default_rng(0).random((130, 150), np.float32), 2)
    for name, data in (("a", pixels), ("b", 2 * pixels), ("turned", pixels.T.copy())):
        nr.write_image(nr.Image(data), f"{name}.tif")
    nr.write_landmarks(nr.Landmarks(CORNERS, CORNERS[:, ::-1]), "points.csv")
    Path("pairs.csv").write_text("fixed,moving\na.tif,b.tif\n")


def save_result(folder, **changes):
    images = nr.read_image("a.tif"), nr.read_image("turned.tif")
    result = nr.register(*images, "landmarks", landmarks=nr.read_landmarks("points.csv"))
    replace(result, **{"status": "ok"} | changes).save(folder)


def train(line):
    return CliRunner().invoke(app, ["train", "features", *line.split()], catch_exceptions=False)


def test_the_shipped_network_matches_simulated_pairs_that_it_never_saw():
    simulator = Simulator(12345)
    examples = [simulated_example(simulator) for _ in range(16)]
    assert contrastive.matched_share(load_network(), examples) > 0.3


def test_a_new_network_learns():
    own, _ = own_examples(list_pairs([Path("pairs.csv")]))
    run = train_task(features.FeatureTask(own, own), Path("new.safetensors"), 48)
    scores = [progress.score for progress in run if progress.score is not None]
    assert scores[-1] > scores[0] + 0.05


def test_the_command_adapts_the_shipped_weights():
    done = train("pairs.csv --out ours.safetensors --steps 2")
    assert done.exit_code == 0
    assert "Step 2 of 2" in done.stdout
    change = (load_network("ours.safetensors")[0].weight - load_network()[0].weight).abs().max()
    assert 0 < change < 0.01
    assert not Path("ours.checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    "table",
    [
        "fixed,moving\na.tif,b.tif",
        "Our pairs\n\nName;Moving;Fixed;Landmarks\r\none; turned.tif ;a.tif;points.csv\r\n;;;\r\n",
        "fixed,moving,transform\na.tif,turned.tif,result",
        None,
    ],
)
def test_every_way_to_list_a_pair_gives_aligned_examples(table):
    save_result("result")
    Path("pairs.csv").write_text(table or "")
    own, _ = own_examples(list_pairs([Path("pairs.csv" if table else "result")]))
    assert len(own) == 2
    for example in own:
        assert np.corrcoef(example[0].ravel(), example[3].ravel())[0, 1] > 0.98


def test_every_fifth_pair_is_held_out():
    own, held_out = own_examples(list_pairs([Path("pairs.csv")] * 5))
    assert (len(own), len(held_out)) == (8, 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("fixed,moving\n", "lists no pairs"),
        ("first,second\na.tif,b.tif", "fixed"),
        ("fixed,moving\na.tif,", "has no moving image"),
        ("fixed,moving\na.tif,c.tif", "c.tif"),
        ("fixed,moving\na.tif,turned.tif", "not aligned"),
        ("fixed,moving,transform\na.tif,b.tif,result", "not the moving image of the result"),
        ("fixed,moving,transform\na.tif,turned.tif,failed", "failed' failed"),
    ],
)
def test_a_bad_list_gets_one_sentence(table, message):
    if "transform" in table:
        save_result("result")
        save_result("failed", status="failed")
    Path("pairs.csv").write_text(table)
    done = train("pairs.csv --out ours.safetensors")
    assert done.exit_code == 2
    assert message in done.stderr
    assert not list(Path().glob("ours*"))


def test_a_result_far_from_its_images_asks_for_their_folder():
    save_result("results/one")
    assert "--images" in train("results/one --out ours.safetensors").stderr
    assert list_pairs([Path("results/one")], Path())[0].files.moving == Path("turned.tif")


def test_no_file_is_overwritten():
    assert train("pairs.csv --out pairs.csv").exit_code == 2
    assert Path("pairs.csv").read_text().startswith("fixed")
