"""Each method and setting by itself, on the pairs that it is meant for.

python benchmarks/methods.py
"""

from collections.abc import Callable, Sequence

import numpy as np
from cases import Case, bent, read_cases
from tables import row, table

import napari_reg as nr
from napari_reg.stages import BlockMatch, DisplacementSearch, Keypoints, Linear, Stage


def changed(stage: Stage, **settings: object) -> Stage:
    return type(stage)(**stage.model_dump() | settings)


def compare(
    title: str,
    cases: list[Case],
    figure: Callable[[Case, nr.Transform], float],
    recipes: dict[str, Sequence[Stage]],
    average: Callable[[list[float]], float] = np.mean,
) -> None:
    table("Recipe", title, "Seconds")
    for name, recipe in recipes.items():
        results = [nr.register(case.fixed, case.moving, recipe) for case in cases]
        value = average([figure(case, result.transform) for case, result in zip(cases, results)])
        seconds = np.median([result.seconds for result in results])
        row(name, f"{value:.3g}", f"{seconds:.2f}")


def tre(case: Case, transform: nr.Transform) -> float:
    return case.fixed_errors(transform).mean()


def main() -> None:
    cores = list(read_cases("shg-bf-turned"))
    search, linear, bend = nr.PRESETS["shg-bf"].stages
    recipes = {"keypoints": [Keypoints()], "search": [search]}
    for measure in ("structure", "ncc", "mi", "ngf", "mind", "learned"):
        recipes[f"search, linear `{measure}`"] = [search, changed(linear, measure=measure)]
    recipes["search, blocks"] = [search, BlockMatch(contrast="stains", model="affine", reach=5)]
    compare("Median TRE on shg-bf-turned, px", cores, tre, recipes, np.median)

    random, bend = np.random.default_rng(1), changed(bend, only_if_needed=False)
    endings = {
        "none": [],
        "displacements": [DisplacementSearch(contrast="stains")],
        "deformable `structure`": [bend],
        "displacements, deformable": [
            DisplacementSearch(contrast="stains"),
            changed(bend, steps=(15, 10)),
        ],
        "synthesis, `ncc`": [changed(bend, synthesise=True, measure="ncc", radius=4)],
        "synthesis, `demons`": [changed(bend, synthesise=True, measure="demons")],
        "deformable `learned`": [changed(bend, measure="learned")],
    }
    recipes = {name: [search, linear, *ending] for name, ending in endings.items()}
    compare("Median TRE when bent, px", [bent(c, random) for c in cores], tre, recipes, np.median)

    for name, preset, title, figure in (
        ("brain-3d", "brain", "Dice on the first brain-3d pair", Case.dice),
        ("lung", "lung", "TRE on lung, mm", tre),
    ):
        search, deform = nr.PRESETS[preset].stages_for(3)
        recipes = {
            "search alone": [search],
            "search, linear": [search, Linear()],
            "displacements": [search, DisplacementSearch()],
            "deformable (the preset)": [search, deform],
            "displacements, deformable": [
                search,
                DisplacementSearch(),
                changed(deform, steps=deform.steps[1:]),
            ],
            "`inverse_consistent`": [search, changed(deform, inverse_consistent=True)],
            "`project_gradients`": [search, changed(deform, project_gradients=True)],
            "`bending`": [search, changed(deform, regulariser="bending")],
            "`total-variation`": [search, changed(deform, regulariser="total-variation")],
        }
        compare(title, [next(read_cases(name))], figure, recipes)


if __name__ == "__main__":
    main()
