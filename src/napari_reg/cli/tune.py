"""`napari-reg tune`."""

from math import isinf
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_reg.cli.options import Device, out_option
from napari_reg.cli.terminal import explained, progress_bar, say, say_table
from napari_reg.errors import InputError


@explained()
def tune(
    pairs: Annotated[Path, Argument(help="A CSV of pairs with landmarks or labels.")],
    out: Annotated[Path, out_option("The preset to write, a .json file.")],
    preset: Annotated[str, Option(help="The preset to start from, or 'shapes'.")] = "auto",
    recipe: Annotated[Path | None, Option(help="A JSON recipe to start from instead.")] = None,
    evaluations: Annotated[int, Option(help="How many settings to try.")] = 30,
    seed: Annotated[int, Option(min=0, help="The seed of the split and the search.")] = 0,
    device: Device = "auto",
) -> None:
    """Find the settings that suit your pairs, and save them as a preset for --recipe.

    A third of the pairs is held out to measure the gain. Ctrl-C stops with the best so far.
    """
    from napari_reg.io.files import check_not_input
    from napari_reg.recipes import check_preset_path, read_recipe
    from napari_reg.tuning import Trial, Tuner

    if recipe and preset != "auto":
        raise InputError("Both --preset and --recipe say which stages run; give one of them.")
    check_not_input(out, recipe)
    check_preset_path(out)
    start = read_recipe(recipe) if recipe else preset
    tuner = Tuner(pairs, start, evaluations=evaluations, seed=seed, device=device)
    with progress_bar() as bar:

        def show(trial: Trial) -> None:
            error = f"{tuner.measure_title} {trial.error:.3g}"
            outcome = "folded or failed" if isinf(trial.error) else error
            say(f"{trial.number:>3} of {evaluations}: {outcome}, best {trial.best:.3g}")
            bar(trial.number, evaluations)

        tuned = tuner.run(show)
    say(tuned.summary)
    if out.exists() and not tuned.changes:
        return say(f"'{out}' is left as it was.")
    tuned.save(out)
    if tuned.changes:
        changes = [[name, *map(str, values)] for name, values in tuned.changes.items()]
        say_table([["Setting", "Default", "Tuned"], *changes])
    say(f"Saved '{out}'. Use it with --recipe, or load it in the dock.")
