"""From what a user gives `train deformable` to a network's shape and its examples."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_reg import io
from napari_reg.errors import InputError
from napari_reg.geometry.level import Level
from napari_reg.geometry.preparation import Preparation
from napari_reg.networks import weights_file
from napari_reg.networks.blueprints import DeformationBlueprint
from napari_reg.networks.views import CONTRASTS
from napari_reg.training.crops import (
    Cropping,
    OwnImages,
    SimulatedScans,
    SimulatedTissue,
    Source,
    Synthetic,
)
from napari_reg.training.deformation import DeformationTask
from napari_reg.training.simulated_scans import Anatomy, Tissue
from napari_reg.training.subjects import Subject, list_files, load_subjects, split

_SIDE = {2: 128, 3: 48}
_TISSUE_PAIRS = 3000

_DEFAULTS: dict[int, dict[str, Any]] = {
    2: {"view": "intensity", "size": 144, "stride": 2, "widths": (16, 32, 32, 32)},
    3: {"view": "intensity", "size": 72, "stride": 1, "widths": (8, 16, 24, 24)},
}
_FOR_TISSUE = {"view": "features", "size": 352, "stride": 1, "widths": (24, 32, 32), "pooling": 2.5}
_FOR_ECHOES = {"view": "detail", "size": 64, "stride": 2, "widths": (16, 24, 24), "pooling": 2}


def deformation_task(
    source: str | Path | None,
    *,
    synthetic: Synthetic | None = None,
    start: str | Path | None = None,
    max_turn: float = 180,
    smoothness: float = 1.0,
    **shape: Any,
) -> DeformationTask:
    """Return the task of learning from a folder or a pair list, or with none from simulated tissue.

    synthetic: the files are label maps, from which scans are simulated.
    start: the weights to be adapted, whose blueprint holds.
    shape: fields of the `DeformationBlueprint`, where the usual ones do not suit.
    """
    if source is None:
        if synthetic:
            raise InputError("Scans are simulated from label maps; give a folder of them.")
        blueprint = _blueprint(2, start, _FOR_TISSUE, shape)
        cropping = _cropping(blueprint, max_turn)
        seeds = range(_TISSUE_PAIRS), range(_TISSUE_PAIRS, 2 * _TISSUE_PAIRS)
        tissue = SimulatedTissue(cropping, seeds[0]), SimulatedTissue(cropping, seeds[1])
        return DeformationTask(blueprint, tissue, "simulated tissue", smoothness, start=start)

    source = Path(source)
    files, pairs = list_files(source, are_labels=bool(synthetic))
    ndim = io.read_image(files[0].image or files[0].labels or "").ndim
    blueprint = _blueprint(ndim, start, _FOR_ECHOES if synthetic == "ultrasound" else {}, shape)
    cropping = _cropping(blueprint, max_turn)
    subjects, values = load_subjects(files, Preparation(CONTRASTS[blueprint.view]), blueprint.size)
    sources: list[Source]
    if synthetic:
        anatomy = Anatomy(values)
        groups: Any = split([_round_the_brain(subject, anatomy) for subject in subjects])
        sources = [SimulatedScans(cropping, g or groups[0], anatomy, synthetic) for g in groups]
        data = f"scans simulated ({synthetic}) from {len(subjects)} label maps"
    else:
        groups = split([(subjects[a], subjects[b]) for a, b in pairs] or subjects)
        draws = [(subjects, g or groups[0]) if pairs else (g or groups[0], ()) for g in groups]
        sources = [OwnImages(cropping, *drawn) for drawn in draws]
        labelled = sum(subject.labels is not None for subject in subjects)
        data = f"{len(subjects)} images, {labelled} of them with labels"
    data += f" in '{source.absolute().name}', {len(groups[1])} {'pairs ' * bool(pairs)}held out"
    data += f"; turned by up to {max_turn:g} degrees"
    tested_on = "held-out pairs" if groups[1] else "the training pairs (too few to hold any out)"
    if len(groups[1]) == 1 and not pairs:
        tested_on = "one held-out subject against itself, bent"
    return DeformationTask(blueprint, (sources[0], sources[1]), data, smoothness, tested_on, start)


def _blueprint(
    ndim: int, start: str | Path | None, usual: dict[str, Any], asked: dict[str, Any]
) -> DeformationBlueprint:
    asked = {name: value for name, value in asked.items() if value is not None}
    if start:
        blueprint = weights_file.load(start, DeformationBlueprint, ndim).blueprint
        for name, value in asked.items():
            if name != "size" and getattr(blueprint, name) != value:
                raise InputError(
                    f"The weights '{start}' have another {name}; leave that option or --start out."
                )
        usual = blueprint.model_dump()
    try:
        fields = {"architecture": "dual-prnet", "ndim": ndim} | _DEFAULTS[ndim] | usual | asked
        return DeformationBlueprint.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(
            f"No such network can be built ({' '.join([*map(str, problem['loc']), reason])}); "
            "change that option."
        ) from None


def _cropping(blueprint: DeformationBlueprint, max_turn: float) -> Cropping:
    multiples = max(2, round(min(_SIDE[blueprint.ndim], blueprint.size) / blueprint.multiple))
    return Cropping(blueprint.size, multiples * blueprint.multiple, max_turn)


def _round_the_brain(subject: Subject, anatomy: Anatomy) -> Subject:
    """Leave the neck and the face out of a subject's box."""
    assert subject.labels
    codes = subject.labels.codes.long()
    inner = (codes > 0) & ~anatomy.mask_of(Tissue.HEAD, Tissue.FLUID)[codes]
    return replace(subject, box=Level(inner[None], subject.labels.grid).trimmed(0).grid)
