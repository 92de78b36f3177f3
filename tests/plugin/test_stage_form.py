import pytest
from qtpy.QtWidgets import QFileDialog

import napari_reg as nr
from napari_reg.plugin.sections.stage_form import StageForm
from napari_reg.stages import STAGES, Deformable

EVERY = [kind() for kind in STAGES.values()]


def unfolded(stage, qtbot):
    form = StageForm(stage)
    qtbot.addWidget(form)
    form.fold.click()
    return form


@pytest.mark.parametrize("stage", EVERY, ids=lambda stage: stage.method)
def test_a_form_shows_every_setting_and_changes_none(window, qtbot, stage):
    form = unfolded(stage, qtbot)
    assert set(form.fields) == set(stage.model_dump()) - {"method"}
    assert all(field.native.toolTip() for field in form.fields.values())
    assert form.stage == stage


def test_smoothness_needs_no_unfolding_and_is_not_rounded_unless_changed(window, qtbot):
    form = StageForm(Deformable(smoothness=0.43217))
    qtbot.addWidget(form)
    assert form.stage.smoothness == 0.43217
    form.fields["smoothness"].value = 2
    assert form.stage.smoothness == 2


def test_a_list_is_typed_and_a_bad_one_explained(window, qtbot):
    form = unfolded(Deformable(), qtbot)
    form.fields["steps"].value = "5 4,3"
    assert form.stage.steps == (5, 4, 3)
    for bad in ("many", "", "0"):
        form.fields["steps"].value = bad
        with pytest.raises(nr.InputError, match="'steps"):
            _ = form.stage


def test_weights_are_chosen_in_a_dialog(window, qtbot, monkeypatch, tmp_path):
    path = str(tmp_path / "lab.safetensors")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (path, ""))
    form = unfolded(Deformable(), qtbot)
    form.browse.click()
    assert form.stage.weights == path
