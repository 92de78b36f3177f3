"""`napari-reg train`, with one command for each kind of network."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from napari_reg.cli.options import Device, option, out_option
from napari_reg.cli.terminal import INTERRUPTED, explained, progress_bar, say
from napari_reg.errors import InputError

if TYPE_CHECKING:
    from napari_reg.training.loop import Task


class _DeformableUnlessNamed(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if is_named else ["deformable", *args])


app = typer.Typer(
    cls=_DeformableUnlessNamed,
    no_args_is_help=True,
    help="Train a network, or adapt one to your own images. 'train FOLDER' is 'train deformable'.",
)

_NETWORK = "The network"
Out = Annotated[Path, out_option("The new .safetensors file.")]
Steps = Annotated[int, Option(min=1, help="How many batches to learn from.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="The seed of all random choices.")]
Start = Annotated[
    str | None,
    Option(help="Weights to adapt: a file, or the name of a shipped network of this kind."),
]


@app.command()
@explained()
def deformable(
    out: Out,
    images: Annotated[
        Path | None,
        Argument(
            help="A folder of images, with any label maps named NAME-labels; or a CSV with the "
            "columns fixed, moving and maybe fixed_labels, moving_labels. Without, it learns from "
            "simulated tissue.",
            show_default=False,
        ),
    ] = None,
    synthetic: Annotated[
        Literal["same", "any", "ultrasound"] | None,
        Option(
            help="The files are label maps. Simulate pairs from them: in the same random "
            "contrast, in any two, or mostly ultrasound with a scan."
        ),
    ] = None,
    steps: Steps = 3000,
    start: Start = None,
    smoothness: Annotated[float, Option(min=0, max=100, help="The weight of smoothness.")] = 1.0,
    max_turn: Annotated[
        float, Option(min=0, max=180, help="How far pairs are turned, in degrees.")
    ] = 180,
    architecture: Annotated[
        Literal["dual-prnet", "rp-net", "symmetric", "voxelmorph"] | None,
        option(_NETWORK, "By default dual-prnet."),
    ] = None,
    steerable: Annotated[
        bool | None, option(_NETWORK, "A rotation-equivariant encoder.", "--steerable")
    ] = None,
    view: Annotated[
        Literal["intensity", "detail", "features"] | None,
        option(_NETWORK, "What it sees: for two contrasts, features in 2D and detail in 3D."),
    ] = None,
    size: Annotated[int | None, option(_NETWORK, "How many pixels span a subject.")] = None,
    stride: Annotated[int | None, option(_NETWORK, "1 or 2 pixels to a cell of the field.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a network that deforms one image onto another, in 2D or 3D.

    The images should be roughly aligned already. Labels are used where there are any.
    """
    from napari_reg.training.deformation_setup import deformation_task
    from napari_reg.training.loop import check_destination

    check_destination(out)
    task = deformation_task(
        images,
        synthetic=synthetic,
        start=start,
        max_turn=max_turn,
        smoothness=smoothness,
        architecture=architecture,
        steerable=steerable,
        view=view,
        size=size,
        stride=stride,
    )
    preset = "brain-network" if task.blueprint.view == "intensity" else "network"
    _run(task, out, steps, seed, device, f"--preset {preset} --set network.weights")


@app.command()
@explained()
def pose(
    images: Annotated[
        Path, Argument(help="A folder of images of one kind of subject, all roughly upright.")
    ],
    out: Out,
    steps: Steps = 8000,
    start: Start = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a network that finds the pose at any angle. The first image is the reference."""
    from napari_reg.training.loop import check_destination
    from napari_reg.training.pose import PoseTask

    check_destination(out)
    task = PoseTask(images, start=start)
    _run(task, out, steps, seed, device, "--preset pose-network --set pose.weights")


@app.command()
@explained()
def features(
    out: Out,
    pairs: Annotated[
        list[Path] | None,
        Argument(help="CSV files that list aligned pairs, or result folders.", show_default=False),
    ] = None,
    images: Annotated[
        Path | None,
        Option(help="The folder of the images that results came from; by default, beside them."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="By default 2000 with pairs, else 30000.")
    ] = None,
    start: Start = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the network behind keypoints and the 'learned' measure.

    With PAIRS the shipped network is adapted to them. Without, a new one learns from simulations.
    """
    from napari_reg.training.aligned_pairs import list_pairs
    from napari_reg.training.features import FeatureTask, own_examples
    from napari_reg.training.loop import check_destination

    check_destination(out)
    own, held_out = own_examples(list_pairs(pairs or [], images))
    if own and not held_out:
        say("These are too few pairs to hold any out; check the weights on another pair.")
    steps, start = steps or (2000 if own else 30_000), start or ("features" if own else None)
    _run(FeatureTask(own, held_out, start), out, steps, seed, device, "--set keypoints.weights")


def _run(task: "Task", out: Path, steps: int, seed: int, device: str, use: str) -> None:
    from napari_reg.registration import choose_device
    from napari_reg.training import loop, records

    command = shlex.join(["napari-reg", *map(_without_folders, sys.argv[1:])])
    device = choose_device(device)
    run = loop.train(task, out, steps, seed=seed, device=device, command=command)
    say(f"{task.score_name}:")
    try:
        with progress_bar(time_left=True) as bar:
            for step, score in run:
                bar(step, steps, f"Training on {device}")
                if score is not None:
                    say(f"Step {step} of {steps}: {score:.4f}")
    except KeyboardInterrupt:
        if not loop.checkpoint_path(out).exists():
            raise
        say("Cancelled; run the same command to carry on from the checkpoint.", error=True)
        raise typer.Exit(INTERRUPTED) from None
    except RuntimeError as error:  # MPS has no class of its own for lack of memory
        is_lacking = isinstance(error, NotImplementedError) or "out of memory" in str(error)
        if device == "cpu" or not is_lacking:
            raise
        raise InputError(
            f"The device '{device}' lacks the memory or an operation for this; add --device cpu."
        ) from error
    card, curve = records.paths(out)
    say(f"Saved '{out}', its card '{card.name}' and its curve '{curve.name}'.")
    say(task.warning or f"Use it with {use}=FILE.")


def _without_folders(word: str) -> str:
    """Leave the folders out of an absolute path, as weights get passed on with their command."""
    option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    return option + equals + (Path(value).name if Path(value).is_absolute() else value)
