"""What a run of training leaves beside its weights: a model card and a curve."""

from __future__ import annotations

import html
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from napari_reg import __version__, io
from napari_reg.deferred import torch
from napari_reg.networks.weights_file import Blueprint


class CurvePoint(NamedTuple):
    step: int
    loss: float | None  # the mean since the point before
    score: float


class Record(BaseModel):
    command: str
    data: str
    score_name: str
    start: str
    steps: int
    seed: int
    step: int = 0
    curve: list[CurvePoint] = []

    @property
    def plan(self) -> tuple[object, ...]:
        """What must be the same for a run to carry on another."""
        return self.data, self.start, self.steps, self.seed


def paths(out: Path) -> tuple[Path, Path]:
    """Return where the card and the curve of the weights `out` go."""
    return out.with_suffix(".md"), out.with_suffix(".curve.svg")


def model_card(
    record: Record, name: str, blueprint: Blueprint, network: torch.nn.Module, warning: str
) -> str:
    facts = {
        "File": name,
        "Network": f"{blueprint.kind} {blueprint}",
        "Parameters": f"{sum(values.numel() for values in network.parameters()):,}",
        "Data": record.data,
        "Start": record.start or "random weights",
        "Training": f"{record.steps:,} steps, seed {record.seed}, napari-reg {__version__}",
        "Command": record.command or "from Python",
    }
    # Indented, so that Markdown shows users' names and paths as they are.
    lines = ["# Model card", ""]
    lines += [f"    {label:<11} {' '.join(text.split())}" for label, text in facts.items()]
    lines += ["", f"| Step | Loss | {record.score_name} |", "|---|---|---|"]
    lines += [
        f"| {step} | {'' if loss is None else f'{loss:.4f}'} | {score:.4f} |"
        for step, loss, score in record.curve
    ]
    lines += [
        "",
        *filter(None, [warning]),
        "These are the last step's weights. They are untested on images unlike the data above,",
        "and whatever terms hold for that data may hold for them.",
    ]
    return "\n".join(lines) + "\n"


def write_curve(record: Record, out: Path) -> None:
    losses = [(step, loss) for step, loss, _ in record.curve if loss is not None]
    scores = [(step, score) for step, _, score in record.curve]
    panels = [
        _panel(title, points, record.steps, 200 * row)
        for row, (title, points) in enumerate((("Loss", losses), (record.score_name, scores)))
        if points
    ]
    with io.atomic(paths(out)[1]) as draft:
        draft.write_text(
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 400" font-size="12" '
            'font-family="sans-serif"><path d="M0 0h560v400H0z" fill="white"/>'
            f"{''.join(panels)}</svg>",
            "utf-8",
        )


def _panel(title: str, points: list[tuple[int, float]], steps: int, top: int) -> str:
    at, values = np.transpose(points)
    x, y = 60 + 480 * at / steps, 170 - 135 * (values - values.min()) / (np.ptp(values) or 1)
    labels = [
        (60, 20, "start", html.escape(title)),
        (54, 39, "end", f"{values.max():.3g}"),
        (54, 174, "end", f"{values.min():.3g}"),
        (540, 192, "end", f"step {steps:,}"),
    ]
    line = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y))
    return (
        f'<g transform="translate(0 {top})"><path d="M60 28V177H540" fill="none" stroke="grey"/>'
        f'<polyline points="{line}" fill="none" stroke="#0a6fc2" stroke-width="2"/>'
        + "".join(f'<text x="{a}" y="{b}" text-anchor="{c}">{d}</text>' for a, b, c, d in labels)
        + "</g>"
    )
