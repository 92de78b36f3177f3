import numpy as np
import pytest

import napari_reg as nr
from napari_reg.stages import Linear
from napari_reg.workspace import Workspace, edits
from napari_reg.workspace.exporting import result_of
from napari_reg.workspace.measures import has_data, measure
from napari_reg.workspace.placing import Placer
from napari_reg.workspace.state import Outcome, Request, State


def measured(workspace):
    return measure(workspace.state, workspace.pair)


def add_pair(workspace, fixed, moving):
    placer = Placer(workspace)
    placer.click("fixed", np.array(fixed, float))
    placer.click("moving", np.array(moving, float))


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_edits_is_undone_and_redone_exactly(workspace, seed):
    rng, states = np.random.default_rng(seed), [workspace.state]
    for step in range(40):
        state = workspace.state
        name = str(rng.choice([*state.landmarks.ids, f"new {step}"]))
        point, side = rng.uniform(50, 200, 2), rng.choice(["fixed", "moving"])
        options = [
            (edits.place, name, side, point),
            (edits.place, name, side, point),
            (edits.set_role, [name], rng.choice(["fit", "check", "off"])),
            (edits.rename, name, f"renamed {step}"),
            (edits.delete, [name]),
        ]
        edit, *arguments = options[rng.integers(len(options))]
        workspace.commit(edit(state, *arguments))
        measured(workspace)
        states.append(workspace.state)
    for expected in states[-2::-1]:
        workspace.undo()
        assert workspace.state is expected
    for expected in states[1:]:
        workspace.redo()
        assert workspace.state is expected


def test_editing_after_undo_keeps_the_other_branch(workspace):
    add_pair(workspace, (50, 50), (60, 60))
    first = workspace.state
    workspace.undo()
    Placer(workspace).click("moving", np.array([90.0, 90.0]))
    workspace.go_to(2)
    assert workspace.state is first
    workspace.undo()
    workspace.redo()
    assert workspace.state is first


@pytest.mark.parametrize(
    ("points", "words"),
    [([(50, 50)], "at least 3"), ([(50, 50), (70, 70), (90, 90)], "on one line")],
)
def test_too_few_or_collinear_pairs_give_a_hint(workspace, points, words):
    workspace.set_model("affine")
    for point in points:
        add_pair(workspace, point, point)
    assert words in workspace.state.hint
    assert not workspace.state.is_aligned


def test_a_spline_is_measured_by_leaving_out_and_never_by_its_residual(workspace, slide):
    noise = np.random.default_rng(0).normal(0, 2, (15, 2))
    pairs = nr.Landmarks(slide.landmarks.fixed, slide.landmarks.moving + noise, roles="fit")
    workspace.add_landmarks(pairs, "Import")
    assert workspace.state.fitted == "thin-plate"
    assert measured(workspace).basis == "left out"
    assert measured(workspace).residual < 1e-6 < 2 < measured(workspace).tre["mean"]
    workspace.commit(edits.set_role(workspace.state, ["1", "2"], "check"))
    assert (measured(workspace).basis, measured(workspace).tre["pairs"]) == ("check", 2)


def test_a_pair_that_steered_a_run_cannot_check_it(registered):
    registered.commit(edits.set_role(registered.state, ["1"], "check"))
    assert measured(registered).tre is None
    assert "tre" not in result_of(registered.state, registered.pair).figures


def test_a_near_pair_corrects_locally_and_a_far_one_overrules(registered, slide):
    automatic, others = registered.state.transform, slide.landmarks.fixed
    point = (others[0] + others[1]) / 2
    add_pair(registered, point, automatic(point) + 4)
    assert (registered.state.fitted, registered.state.verdict) == ("local", None)
    np.testing.assert_allclose(registered.state.transform(point), automatic(point) + 4, atol=1e-3)
    np.testing.assert_allclose(registered.state.transform(others), automatic(others), atol=1e-3)
    registered.undo()
    Placer(registered).click("moving", automatic(point) + 50)
    assert registered.state.fitted == "thin-plate"


def test_a_run_continues_from_the_alignment_shown(registered, slide, finish):
    registered.commit(edits.delete(registered.state, registered.state.landmarks.ids))
    finish(registered, (Linear(levels=1, steps=2),), onward=True)
    points = slide.landmarks.fixed
    np.testing.assert_allclose(registered.state.transform(points), slide.truth(points), atol=3)


def test_every_stage_is_kept_in_the_history(workspace, finish):
    finish(workspace, "shg-bf")
    titles = [stage.title for stage in nr.PRESETS["shg-bf"].stages]
    labels = [state.label for state in workspace.history.states]
    assert labels == ["Start", *titles[:-1], "Register (shg-bf)"]


def test_annotators_are_compared_even_if_their_fixed_points_differ(registered, slide, tmp_path):
    fixed = slide.landmarks.fixed + 10
    theirs = nr.Landmarks(fixed, registered.state.transform(fixed) + np.array([3, 4]))
    registered.import_second_annotator(nr.write_landmarks(theirs, tmp_path / "theirs.csv"))
    assert measured(registered).floor["mean"] == pytest.approx(5, abs=0.1)


def test_a_file_imported_twice_adds_its_pairs_once(workspace, slide, tmp_path):
    path, told = nr.write_landmarks(slide.landmarks, tmp_path / "pairs.csv"), []
    workspace.add_landmarks(slide.landmarks.subset([0, 1]), "Import")
    workspace.told.connect(told.append)
    for _ in range(2):
        workspace.import_landmarks(path)
    assert len(workspace.state.landmarks) == 15
    assert [message.split(" of")[0] for message in told] == ["2", "15"]


def test_water_in_a_ct_is_data():
    data = np.zeros((10, 10, 10), np.int16)
    data[:5] = -1000
    ct = nr.Image(data, affine=np.eye(4))
    assert has_data(ct, ct.grid.points()).all()


def test_folds_count_only_where_a_volume_has_data():
    data = np.zeros((20, 20, 20), np.uint8)
    data[:10] = 1
    volume = nr.Image(data, affine=np.eye(4))
    pair, none = Workspace(volume, volume).pair, nr.Landmarks.empty(3)
    shares = []
    for depth in (3, 15):
        vectors = np.zeros((3, 20, 20, 20))
        vectors[0, depth] = 2.5
        field = nr.DisplacementField(volume.grid, vectors)
        state = State("", none, field, Outcome(field, Request("auto", none), none))
        shares.append(measure(state, pair).folded)
    assert shares == [pytest.approx(0.1, abs=0.02), 0]
