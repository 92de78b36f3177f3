"""`napari-reg evaluate`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument

from napari_reg.cli.options import Format, Then, landmark_format_option, option, out_option
from napari_reg.cli.terminal import FAILED, explained, progress_bar, say, say_table
from napari_reg.errors import InputError

if TYPE_CHECKING:
    from napari_reg.evaluation import Evaluation, Evaluations, Ranking


_ONE, _LEARN2REG, _RANKING = "One pair", "Learn2Reg", "Ranking"


@explained()
def evaluate(
    results: Annotated[
        list[Path],
        Argument(help="A result, a transform file, a batch or a submission. Several are ranked."),
    ],
    out: Annotated[Path | None, out_option("A folder for the HTML report and the tables.")] = None,
    format: Format = None,
    then: Then = None,
    fixed: Annotated[Path | None, option(_ONE, "The fixed image; a result needs none.")] = None,
    moving: Annotated[Path | None, option(_ONE, "The moving image.")] = None,
    landmarks: Annotated[Path | None, option(_ONE, "Point pairs, or the fixed points.")] = None,
    moving_landmarks: Annotated[Path | None, option(_ONE, "The moving points, if apart.")] = None,
    landmark_format: Annotated[str | None, landmark_format_option(_ONE)] = None,
    fixed_labels: Annotated[Path | None, option(_ONE, "A label map, for Dice and HD95.")] = None,
    moving_labels: Annotated[Path | None, option(_ONE, "The moving image's label map.")] = None,
    fixed_mask: Annotated[Path | None, option(_ONE, "Non-zero where the Jacobian counts.")] = None,
    backward: Annotated[Path | None, option(_ONE, "The pair registered the other way.")] = None,
    pairs: Annotated[
        Path | None, option("Many pairs", "A CSV of pairs with their landmarks or labels.")
    ] = None,
    learn2reg: Annotated[Path | None, option(_LEARN2REG, "The data set to score on.")] = None,
    config: Annotated[Path | None, option(_LEARN2REG, "Its evaluation config, if apart.")] = None,
    submission: Annotated[Path | None, option(_LEARN2REG, "A new folder for the fields.")] = None,
    rank_by: Annotated[str, option(_RANKING, "The scores that count, such as tre,sdlogj.")] = "",
    test: Annotated[
        Literal["rank-sum", "signed-rank"], option(_RANKING, "Unpaired, or paired.")
    ] = "rank-sum",
) -> None:
    """Score finished registrations, ours or another tool's.

    Exits with 0 if every pair was scored, 1 if some could not be, and 2 on bad input.
    """
    from napari_reg import evaluation
    from napari_reg.evaluation.report import check_report_folder
    from napari_reg.evaluation.subject import is_result

    one_pair = {
        **{"fixed": fixed, "moving": moving, "landmarks": landmarks, "backward": backward},
        **{"moving_landmarks": moving_landmarks, "landmark_format": landmark_format},
        **{"fixed_labels": fixed_labels, "moving_labels": moving_labels},
        "fixed_mask": fixed_mask,
    }
    is_one_pair = any(one_pair.values())
    if is_one_pair + bool(pairs) + bool(learn2reg) > 1:
        raise InputError("The pairs are given twice; use --pairs, --learn2reg or one pair's files.")
    if (config or submission) and not learn2reg:
        raise InputError("--config and --submission belong to a data set; add --learn2reg.")
    if submission and len(results) > 1:
        raise InputError("A submission is of one batch; give just that.")
    if then and (results[1:] or not is_one_pair):
        raise InputError("--then continues one transform; give just that, with its two images.")
    if rank_by and not results[1:]:
        raise InputError("--rank-by compares methods; give the results of two or more.")
    if out:
        check_report_folder(out)
    methods = []
    with progress_bar() as bar:
        if submission and learn2reg:
            evaluation.write_submission(results[0], learn2reg, submission, config, on_progress=bar)
            say(f"Wrote the submission in {submission}")
            results = [submission]
        for path, name in zip(results, _names(results)):
            if not path.exists():
                raise InputError(f"There is no file or folder '{path}'; check its name.")
            is_list = path.suffix.lower() in (".csv", ".tsv") and not is_one_pair
            if learn2reg:
                found = evaluation.evaluate_learn2reg(path, learn2reg, config, on_progress=bar)
            elif pairs or is_list or (path.is_dir() and not is_result(path)):
                if is_one_pair:
                    raise InputError(
                        f"'{path}' is not one result; choose one pair's folder, "
                        "or list the files of many with --pairs."
                    )
                found = evaluation.evaluate_pairs(path, pairs, format=format, on_progress=bar)
            else:
                one = _one_pair([path, *(then or [])], format, **one_pair)
                found = evaluation.Evaluations(
                    name, [replace(one, name="pair") if results[1:] else one]
                )
            methods.append(replace(found, name=name))
    by = [name.strip() for name in rank_by.split(",")] if rank_by else []
    ranking = evaluation.rank(methods, by, test) if len(methods) > 1 else None
    if ranking:
        _show_ranking(ranking)
    elif len(methods[0].cases) == 1:
        _show_pair(methods[0].cases[0])
    else:
        _show_pairs(methods[0])
    problems = [(own.name, case) for own in methods for case in own.cases if case.problem]
    for name, case in problems:
        say(f"Not scored: {case.name} of {name}. {case.problem}", error=True)
    if out:
        with progress_bar():
            say(f"Report: {evaluation.save_report(ranking or methods[0], out)}")
    if problems:
        raise typer.Exit(FAILED)


def _one_pair(paths: list[Path], format: str | None, **given: Any) -> Evaluation:
    from napari_reg import io
    from napari_reg.cli.given import read_pairs
    from napari_reg.evaluation import evaluate
    from napari_reg.evaluation.subject import subject_of
    from napari_reg.io.pixel_sizes import landmarks_for

    if bool(given["fixed"]) != bool(given["moving"]):
        raise InputError("Only one image is given; give both --fixed and --moving.")
    fixed, moving = (given[side] and io.read_image(given[side]) for side in ("fixed", "moving"))
    fixed_labels, moving_labels, mask = (
        given[role] and io.read_image(given[role], is_label=True)
        for role in ("fixed_labels", "moving_labels", "fixed_mask")
    )
    labels, backward = (fixed_labels, moving_labels), given["backward"]
    subject = subject_of(paths, fixed, moving, format, labels)
    sized = subject.pair.fixed, subject.pair.moving
    files = given["landmarks"], given["moving_landmarks"]
    read = partial(read_pairs, *files, format=given["landmark_format"])
    landmarks = landmarks_for(sized, (fixed, moving) if fixed else sized, files[0], read)
    return evaluate(
        subject, landmarks=landmarks, labels=labels, mask=mask, backward=backward, format=format
    )


def _names(paths: list[Path]) -> list[str]:
    """Return the files' names or, where those repeat, their paths."""
    from napari_reg.io.files import real_path

    names = [real_path(path).name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


def _show_pair(case: Evaluation) -> None:
    from napari_reg.io.pages import figure

    if case.status:
        say(f"{case.status}: {case.reason}")
    if scores := case.scores.values():
        rows = ([s.heading, figure(s.before), figure(s.value), s.basis] for s in scores)
        say_table([["Score", "Before", "After", "Over"], *rows])
    for note in case.notes:
        say(note)


def _show_pairs(method: Evaluations) -> None:
    from napari_reg.io.pages import figure

    if columns := method.aggregates():
        scored = (case for case in method.cases if not case.problem)
        rows = [[c.name, c.status, *(figure(c.value(h)) for h in columns)] for c in scored]
        for title, key in (("Mean", "mean"), ("SD", "std")):
            rows.append([title, "", *(figure(own[key]) for own in columns.values())])
        counts = (f"{own['pairs']} of {len(method.cases)}" for own in columns.values())
        rows.append(["Pairs", "", *counts])
        say_table([["Pair", "", *columns], *rows])


def _show_ranking(ranking: Ranking) -> None:
    from napari_reg.io.pages import figure

    rows = (
        [own.method, f"{own.overall:.3f}"]
        + [f"{figure(own.means[h])} ({own.ranks[h]:.2f})" for h in ranking.headings]
        for own in ranking.places
    )
    say_table([["Method", "Overall", *ranking.headings], *rows])
    say(f"Means, with rank scores in brackets. {ranking.explanation}")
