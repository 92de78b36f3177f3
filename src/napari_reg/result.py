"""The outcome of a registration, and its folder."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from napari_reg import __version__, io
from napari_reg.errors import InputError
from napari_reg.geometry import Grid, Image, Landmarks
from napari_reg.io import spaces
from napari_reg.io.files import reading
from napari_reg.io.images import lossless_suffix
from napari_reg.io.overlay import Overlay, write_overlay
from napari_reg.io.result_folder import (
    ITK_TRANSFORM,
    OVERLAY,
    REPORT,
    TRANSFORM,
    ResultFolder,
    read_report,
    unchanged_files,
)
from napari_reg.quality import Evidence, Status, jacobian_map
from napari_reg.stages import STAGES, Stage, stage_from_settings
from napari_reg.transforms import Transform, resample


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A transform from fixed world to moving world, whether to trust it, and how it was found.

    `choice` says why `auto` chose `preset`. `figures` is ready for JSON.
    `fixed` and `moving` are None in a result that was loaded. `attachments` are further files to
    save, each a name and its writer by role, and `names` those of inputs that are no images.
    """

    transform: Transform
    status: Status
    reason: str
    fixed_grid: Grid
    moving_grid: Grid
    figures: dict[str, Any] = field(default_factory=dict)
    preset: str = "custom"
    choice: str = ""
    recipe: tuple[Stage, ...] = ()
    device: str = "cpu"
    seconds: float = 0.0
    landmarks: Landmarks | None = field(default=None, repr=False)
    evidence: Evidence = field(default_factory=Evidence, repr=False)
    fixed: Image | None = None
    moving: Image | None = None
    attachments: Mapping[str, tuple[str, Callable[[Path], object]]] = field(
        default_factory=dict, repr=False
    )
    names: Mapping[str, str] = field(default_factory=dict, repr=False)
    _loaded_from: tuple[Path, dict[str, Any]] | None = field(default=None, repr=False)

    def warp(self, image: Image, *, fill: float | None = None) -> Image:
        """Return `image`, which lies in the moving world, on the fixed grid."""
        return resample(image, self.transform, onto=self.fixed_grid, fill=fill)

    def jacobian(self) -> Image:
        """Return the moving size over the fixed size at each place; at or below 0 is a fold."""
        return jacobian_map(self.transform, self.fixed_grid)

    def support(self) -> Image:
        """Return where the images confirm the result (1), contradict it (-1) or are mute (0)."""
        if self.evidence.support is None:
            raise InputError("A loaded result has no support map; register the pair again.")
        return self.evidence.support.map(self.fixed_grid)

    def with_images(self, fixed: Image, moving: Image) -> Result:
        """Return a loaded result with its images, which take any pixel size that was typed in."""
        return replace(
            self,
            fixed=_on_grid(fixed, self.fixed_grid, "fixed"),
            moving=_on_grid(moving, self.moving_grid, "moving"),
        )

    @cached_property
    def overlay(self) -> Overlay:
        """The pair before and after, as saving draws it."""
        if not (self.fixed and self.moving):
            raise InputError("The result has no images; add them with its with_images method.")
        return Overlay.of(self.fixed, self.moving, self.transform)

    @property
    def saved_overlay(self) -> Path | None:
        """The overlay picture in the folder that this result was loaded from."""
        if self._loaded_from and (name := unchanged_files(*self._loaded_from).get("overlay")):
            return self._loaded_from[0] / name
        return None

    def save(self, folder: str | Path, *, inputs: Iterable[str | Path] = ()) -> Path:
        """Write the report, transforms, warped image and overlay picture: all of them, or none.

        An earlier result in `folder` is replaced. No other file is, nor are the two images' files
        or any further `inputs`. A loaded result copies its pictures from the folder it came from.
        """
        folder, pictures = Path(folder), self._picture_names()
        paths = _input_paths(self.fixed, self.moving, inputs)
        place = ResultFolder(folder, pictures.values(), paths)
        files = {"transform": TRANSFORM, "itk_transform": ITK_TRANSFORM, **pictures}
        if self.landmarks:
            files["landmarks"] = place.free_name("landmarks", ".csv")
        with place.saving(self.report(), files) as draft:
            io.write_transform(self.transform, draft / TRANSFORM)
            grids = self.fixed_grid, self.moving_grid
            io.write_itk_transform(self.transform, *grids, draft / ITK_TRANSFORM)
            if self.landmarks:
                io.write_landmarks(self.landmarks, draft / files["landmarks"])
            if self.fixed and self.moving:
                io.write_image(self.warp(self.moving), draft / files["warped"])
                write_overlay(self.overlay, draft / OVERLAY)
            for name, write in self.attachments.values():
                write(draft / name)
            if self._loaded_from:
                for name in pictures.values():
                    if not (draft / name).exists():
                        shutil.copyfile(self._loaded_from[0] / name, draft / name)
        return folder

    def _picture_names(self) -> dict[str, str]:
        kept = unchanged_files(*self._loaded_from) if self._loaded_from else {}
        names: dict[str, str] = {
            role: kept[role] for role in ("warped", "overlay", "structures") if role in kept
        }
        if self.fixed and self.moving:
            names = _picture_names(self.fixed, self.moving)
        return names | {role: name for role, (name, _) in self.attachments.items()}

    def report(self) -> dict[str, Any]:
        """Return what report.json says of this result."""
        earlier = self._loaded_from[1] if self._loaded_from else {}
        images = {"fixed": self.fixed, "moving": self.moving}
        grids = {"fixed": self.fixed_grid, "moving": self.moving_grid}
        # Names without folders, as reports get passed on.
        names = {side: im.path.name if im.path else im.name for side, im in images.items() if im}
        recipe = [stage.model_dump(mode="json") for stage in self.recipe]
        return {
            "status": self.status,
            "reason": self.reason,
            "figures": self.figures,
            "preset": self.preset,
            "choice": self.choice,
            "recipe": recipe or earlier.get("recipe", []),
            "device": self.device,
            "seconds": self.seconds,
            "inputs": names or dict(self.names) or earlier.get("inputs", {}),
            "versions": earlier.get("versions") or versions(),
            "grids": {side: io.grid_to_json(grid) for side, grid in grids.items()},
            "itk_geometry": {
                side: spaces.itk_geometry(spaces.itk_grid(grid))
                for side, grid in zip(grids, spaces.in_one_dimension(*grids.values()))
            },
        }


def load_result(folder: str | Path) -> Result:
    """Read a folder that `Result.save` wrote. The result can warp, map points and be saved."""
    folder = Path(folder).absolute()
    if folder.name == REPORT:
        folder = folder.parent
    report = read_report(folder)
    with reading(folder / REPORT, "a napari-reg report"):
        listed = report["files"].get("landmarks")
        has_landmarks = listed and (folder / listed["name"]).exists()
        # A stage of somebody's own cannot be rebuilt, and the transform does not need it.
        is_known = all(stage["method"] in STAGES for stage in report["recipe"])
        return Result(
            transform=io.read_transform(folder / TRANSFORM),
            fixed_grid=io.grid_from_json(report["grids"]["fixed"]),
            moving_grid=io.grid_from_json(report["grids"]["moving"]),
            recipe=tuple(map(stage_from_settings, report["recipe"])) if is_known else (),
            landmarks=io.read_landmarks(folder / listed["name"]) if has_landmarks else None,
            _loaded_from=(folder, report),
            **{
                name: report[name]
                for name in ("status", "reason", "figures", "preset", "choice", "device", "seconds")
            },
        )


def check_destination(
    folder: str | Path, fixed: Image, moving: Image, *, inputs: Iterable[str | Path] = ()
) -> None:
    """Raise now the InputError that saving this pair's result in `folder` would. Writes nothing."""
    names = _picture_names(fixed, moving).values()
    ResultFolder(Path(folder), names, _input_paths(fixed, moving, inputs))


def _on_grid(image: Image, grid: Grid, side: str) -> Image:
    is_same_raster = image.grid.frame == grid.frame == "raster" and image.grid.shape == grid.shape
    if not (is_same_raster or image.grid.matches(grid)):
        raise InputError(
            f"'{image.name}' is not the {side} image of this result, as its size or place differs; "
            "give the image that was registered."
        )
    return image.replace(grid=grid)


def _picture_names(fixed: Image, moving: Image) -> dict[str, str]:
    return {"warped": "warped" + lossless_suffix(fixed, moving), "overlay": OVERLAY}


def _input_paths(
    fixed: Image | None, moving: Image | None, others: Iterable[str | Path]
) -> list[Path]:
    return [*(image.path for image in (fixed, moving) if image and image.path), *map(Path, others)]


@cache
def versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"napari-reg": __version__} | {name: version(name) for name in ("torch", "numpy")}
