import json
from dataclasses import dataclass

import numpy as np
import pytest
from tuning.pairs import bent_pairs
from typer.testing import CliRunner

import napari_reg as nr
from napari_reg.cli.commands import app
from napari_reg.recipes import read_recipe, write_preset
from napari_reg.stages import STAGES, Deformable, LandmarkFit, Shapes
from napari_reg.tuning import Example, Tuner, read_examples, tune
from napari_reg.tuning.examples import Score
from napari_reg.tuning.optimiser import ConformalOptimiser
from napari_reg.tuning.space import Space

pytest.importorskip("botorch")


@dataclass(frozen=True)
class Bowl(Example):
    """A pair whose error is least at a known number of clusters, and that folds above another."""

    best: int = 5
    folds_above: int = 99

    def has(self, measure):
        return True

    def score(self, recipe, measure, on_progress, device):
        on_progress(None)
        clusters = recipe[0].clusters
        return Score(1 + abs(clusters - self.best) / 10, "mm", float(clusters > self.folds_above))


def bowls(*bests, **more):
    return [Bowl(None, None, name=str(n), best=best, **more) for n, best in enumerate(bests)]


def test_the_papers_five_settings_are_tuned_and_every_declared_range_is_valid():
    assert [knob[1:4] for knob in Space([Shapes()]).knobs] == [
        ("clusters", 2, 20),
        ("regularisation", 0.001, 1),
        ("rings", 1, 5),
        ("influence", 0.1, 10),
        ("global_threshold", 0.01, 1),
    ]
    space = Space([stage() for stage in STAGES.values()])
    assert space.recipe_at(space.default) == space.recipe
    assert space.recipe_at(np.zeros(len(space.knobs))) != space.recipe_at(np.ones(len(space.knobs)))


def test_intervals_hold_their_share_under_heavy_tailed_noise():
    optimiser, random = ConformalOptimiser(2, lambda p: p.clip(0, 1), 0), np.random.default_rng(0)
    covered = []
    for _ in range(47):
        proposal = optimiser.propose()
        loss = np.square(proposal.place - 0.3).sum() + 0.01 * random.standard_t(2)
        optimiser.observe(proposal, loss)
        covered += [proposal.covers(loss)] if proposal.interval else []
    assert np.mean(covered) == pytest.approx(0.8, abs=0.1)
    assert np.median(optimiser.places[-15:], axis=0) == pytest.approx([0.3, 0.3], abs=0.15)


def test_the_gain_is_that_on_held_out_pairs():
    tuned = tune(bowls(5, 5, 5), evaluations=12)
    assert abs(tuned.recipe[0].clusters - 5) <= 1
    assert tuned.gain == pytest.approx(1 - tuned.held_out.found / 2.5)
    assert sorted(tuned.held_out.pairs + tuned.tuning.pairs) == ["0", "1", "2"]


def test_the_default_stays_if_held_out_pairs_disagree_or_the_gain_folds():
    (held,) = tune(bowls(5, 5, 5), evaluations=5).held_out.pairs
    misled = tune(bowls(*(20 if str(n) == held else 5 for n in range(3))), evaluations=5)
    assert misled.tuning.found < misled.tuning.default
    assert (misled.recipe, misled.gain) == ((Shapes(),), 0)
    folding = tune(bowls(15, 15, folds_above=8), [Shapes(clusters=2)], evaluations=8)
    assert 2 < folding.recipe[0].clusters <= 8


def test_stopping_gives_the_best_so_far():
    tuner = Tuner(bowls(5, 5, 5))
    tuned = tuner.run(lambda trial: trial.number == 4 and tuner.stop())
    assert len(tuned.trials) == 4
    assert tuned.recipe == min(tuned.trials, key=lambda trial: trial.error).recipe
    assert tuned.gain > 0


def test_the_command_saves_a_preset_that_registers_better(tmp_path):
    table, out = bent_pairs(tmp_path), tmp_path / "tuned.json"
    stiff = write_preset([Deformable(smoothness=2, steps=(6, 6))], tmp_path / "stiff.json")
    words = ["tune", str(table), "--recipe", str(stiff), "--evaluations", "8", "--out"]
    assert "not a preset" in CliRunner().invoke(app, [*words, str(table)]).output
    assert "held-out" in CliRunner().invoke(app, [*words, str(out)]).output
    images = [nr.read_image(tmp_path / f"{side}0.tif") for side in "fm"]
    pairs = nr.read_landmarks(tmp_path / "0.csv")
    before, after = (
        nr.register(*images, read_recipe(path), landmarks=pairs).figures["tre"]["after"]["mean"]
        for path in (stiff, out)
    )
    assert after < 0.7 * before


def test_a_listed_transform_is_the_start_as_in_a_batch(tmp_path):
    table, shift = bent_pairs(tmp_path, 1), nr.Affine.translation([20, 0])
    nr.write_transform(shift, tmp_path / "far.tfm", *[nr.read_image(tmp_path / "f0.tif")] * 2)
    plain = read_examples(table)[0].score([Deformable(steps=(1,))], "landmarks")
    table.write_text("fixed,moving,landmarks,transform\nf0.tif,m0.tif,0.csv,far.tfm")
    assert read_examples(table)[0].score([Deformable(steps=(1,))], "landmarks") > (5 * plain.error,)


def test_a_trial_that_breaks_down_does_not_end_the_search(monkeypatch):
    tuner, score = Tuner(bowls(5, 5), evaluations=4), Bowl.score

    def fragile(*arguments):
        return np.linalg.inv([[0]]) if len(tuner.trials) == 2 else score(*arguments)

    monkeypatch.setattr(Bowl, "score", fragile)
    assert [trial.error == np.inf for trial in tuner.run().trials] == [False, False, True, False]


def test_labels_are_scored_by_dice():
    labels = np.zeros((40, 40), np.uint8)
    labels[10:30, 10:30] = 1
    maps = nr.Image(labels, is_label=True), nr.Image(np.roll(labels, 5, 0), is_label=True)
    still = nr.Landmarks(*[[(0, 0), (30, 0), (0, 30)]] * 2, roles="fit")
    assert Example(*maps, still, maps).score([LandmarkFit()], "labels").error == pytest.approx(0.25)


def test_what_cannot_be_tuned_or_read_is_explained(tmp_path):
    for pairs, words in (bowls(5), "two pairs"), ([Example(None, None)] * 2, "landmarks for every"):
        with pytest.raises(nr.InputError, match=words):
            tune(pairs)
    with pytest.raises(nr.InputError, match="no setting to tune"):
        tune(bent_pairs(tmp_path, 2), "landmarks")
    path = write_preset([Shapes()], tmp_path / "new.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(nr.InputError, match="newer"):
        read_recipe(path)


@pytest.mark.parametrize("presses", [1, 2])
def test_only_a_second_ctrl_c_gives_up_the_check(monkeypatch, presses):
    tuner, score, left = Tuner(bowls(5, 5, 5), evaluations=4), Bowl.score, [None] * presses

    def interrupted(*arguments):
        if len(tuner.trials) == 4 and left:
            raise KeyboardInterrupt(left.pop())
        return score(*arguments)

    monkeypatch.setattr(Bowl, "score", interrupted)
    assert (tuner.run().gain > 0) == (presses == 1)


def test_a_search_that_finds_nothing_spares_an_earlier_preset(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_reg.tuning.tuner.read_examples", lambda _: bowls(20, 20))
    out = write_preset([Shapes(rings=4)], tmp_path / "tuned.json")
    said = CliRunner().invoke(app, ["tune", "pairs.csv", "--evaluations", "3", "--out", str(out)])
    assert "left as it was" in " ".join(said.output.split())
    assert read_recipe(out) == [Shapes(rings=4)]


def test_without_botorch_the_extra_is_named(monkeypatch):
    monkeypatch.setattr("napari_reg.tuning.optimiser.find_spec", lambda _: None)
    with pytest.raises(nr.InputError, match=r"napari-reg\[tune\]"):
        tune(bowls(5, 5))
