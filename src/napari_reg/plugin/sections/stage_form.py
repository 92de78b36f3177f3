"""A stage's settings as a form, made from the stage's own declaration."""

from __future__ import annotations

from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import create_widget
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_reg.errors import InputError
from napari_reg.plugin.widgets import (
    Fold,
    ask_to_open,
    button,
    caption,
    column,
    describe,
    form,
    row,
)
from napari_reg.stages import Stage


class StageForm(QWidget):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage
        self.fields: dict[str, Any] = {}
        self.included = describe(QCheckBox(stage.title), "Untick to skip this stage.")
        self.included.setChecked(True)
        self._first: dict[str, Any] = {}  # as the fields first showed them, which may be rounded
        self._body = QWidget()
        self.fold = Fold("Settings", self._body)
        self.fold.toggled.connect(self._fill)
        layout = column(self, row(self.included, None, self.fold), self._body)
        if "smoothness" in type(stage).model_fields:  # the one setting that most people need
            layout.insertLayout(1, row("Smoothness", self._field("smoothness")))

    @property
    def stage(self) -> Stage:
        """The stage as set now. A setting that it refuses raises an InputError."""
        settings = self._stage.model_dump()
        for name, field in self.fields.items():
            if field.value != self._first[name]:
                is_list = isinstance(settings[name], tuple)
                settings[name] = _numbers(name, field.value) if is_list else field.value
        return type(self._stage)(**settings)

    def _field(self, name: str) -> QWidget:
        declared = type(self._stage).model_fields[name]
        field = self.fields[name] = _widget(declared, getattr(self._stage, name))
        self._first[name] = field.value
        return describe(field.native, declared.description or "")

    def _fill(self) -> None:
        if self._body.layout() is not None:
            return
        rows = form(self._body)
        for name, declared in type(self._stage).model_fields.items():
            if name != "method" and name not in self.fields:
                extra, control = declared.json_schema_extra, row(self._field(name))
                unit = extra.get("unit") if isinstance(extra, dict) else ""
                title = name.replace("_", " ").capitalize() + (f" ({unit})" if unit else "")
                if name == "weights":
                    control.addWidget(self._browse_button(self.fields[name]))
                rows.addRow(describe(caption(title), declared.description or ""), control)

    def _browse_button(self, field: Any) -> QWidget:
        def browse() -> None:
            kinds = "Weights (*.safetensors);;All files (*)"
            ask_to_open(self, "Choose weights", kinds, lambda path: field.native.setText(str(path)))

        self.browse = button("…", "Choose a file of weights.", browse)
        return self.browse


def _widget(declared: FieldInfo, value: Any) -> Any:
    if isinstance(value, tuple):
        return create_widget(", ".join(map(str, value)))
    if get_origin(declared.annotation) is Literal:
        return create_widget(value, options={"choices": list(get_args(declared.annotation))})
    if isinstance(value, bool | str):
        return create_widget(value)
    options: dict[str, Any] = {"min": -(10**9), "max": 10**9}
    for limit in declared.metadata:
        for name, end in (("ge", "min"), ("gt", "min"), ("le", "max"), ("lt", "max")):
            options[end] = getattr(limit, name, options[end])
    if declared.annotation is int:
        return create_widget(value, options=options)
    widget = create_widget(float(value), options=options | {"step": 0.001 if value else 1e-5})
    widget.native.setSingleStep(0.1 if value < 10 else 1)
    return widget


def _numbers(name: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(float(word) for word in text.replace(",", " ").split())
    except ValueError:
        raise InputError(f"The setting '{name}' is a list; type numbers such as 60, 30.") from None
