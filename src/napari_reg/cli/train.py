"""`napari-reg train`, with one command for each kind of network."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from napari_reg.cli.terminal import INTERRUPTED, explained, say

app = typer.Typer(no_args_is_help=True, help="Train a network, or adapt it to your own images.")

_STEPS_FROM_SCRATCH, _STEPS_TO_ADAPT = 30_000, 2_000


@app.command()
def features(
    out: Annotated[Path, Option("--out", "-o", help="The new .safetensors file.")],
    pairs: Annotated[
        list[Path] | None,
        Argument(help="CSV files that list aligned pairs, or result folders.", show_default=False),
    ] = None,
    images: Annotated[
        Path | None,
        Option(help="The folder of the images that results came from; by default, beside them."),
    ] = None,
    steps: Annotated[
        int | None,
        Option(min=1, help=f"By default {_STEPS_TO_ADAPT} with pairs, else {_STEPS_FROM_SCRATCH}."),
    ] = None,
    start: Annotated[Path | None, Option(help="Weights or a checkpoint to continue from.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="The seed of all random choices.")] = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Train the network behind keypoints and the 'learned' measure.

    With PAIRS the shipped network is adapted to them. Without, a new one learns from simulations.
    """
    with explained():
        from rich.console import Console
        from rich.progress import Progress

        from napari_reg.registration import choose_device
        from napari_reg.training import features as training
        from napari_reg.training.aligned_pairs import list_pairs
        from napari_reg.training.examples import own_examples

        training.check_destination(out)
        own, held_out = own_examples(list_pairs(pairs or [], images))
        if own and not held_out:
            say("These are too few pairs to hold any out; check the weights on another pair.")
        steps = steps or (_STEPS_TO_ADAPT if pairs else _STEPS_FROM_SCRATCH)
        run = training.train_features(
            out, steps, own, held_out, start=start, seed=seed, device=choose_device(device)
        )
        tested_on = "held-out pairs of yours" if held_out else "simulated pairs"
        console = Console()
        try:
            with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
                task = bar.add_task("Training", total=steps)
                for progress in run:
                    bar.update(task, completed=progress.step)
                    if progress.matched is not None:
                        share = f"{progress.matched:.1%} of places matched in {tested_on}"
                        console.print(f"Step {progress.step} of {steps}: {share}", highlight=False)
        except KeyboardInterrupt:
            checkpoint = training.checkpoint_path(out)
            if not checkpoint.exists():
                raise
            say(f"Cancelled; continue with --start '{checkpoint}' and a new --out.", error=True)
            raise typer.Exit(INTERRUPTED) from None
        say(f"Saved '{out}'. Use it with --set keypoints.weights=FILE.")
