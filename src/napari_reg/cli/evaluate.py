"""`napari-reg evaluate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from napari_reg.cli.apply import Then
from napari_reg.cli.terminal import FAILED, explained, progress_bar, say, say_table
from napari_reg.errors import InputError

if TYPE_CHECKING:
    from napari_reg.evaluation import Evaluation, Evaluations, Ranking


def _file(text: str, panel: str = "One pair") -> Any:
    return Option(help=text, rich_help_panel=panel, show_default=False)


def evaluate(
    results: Annotated[
        list[Path],
        Argument(help="A result, a transform file, a batch or a submission. Several are ranked."),
    ],
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder for the HTML report and the tables.")
    ] = None,
    format: Annotated[
        str | None, Option(help="How to read transform files that do not say, as in 'apply'.")
    ] = None,
    then: Then = None,
    fixed: Annotated[Path | None, _file("The fixed image; a result of ours needs none.")] = None,
    moving: Annotated[Path | None, _file("The moving image.")] = None,
    landmarks: Annotated[Path | None, _file("Point pairs, or the fixed points, for TRE.")] = None,
    moving_landmarks: Annotated[Path | None, _file("The moving points, if kept apart.")] = None,
    landmark_format: Annotated[str | None, _file("How to read points that do not say.")] = None,
    fixed_labels: Annotated[Path | None, _file("A label map, for Dice, HD95 and ASSD.")] = None,
    moving_labels: Annotated[Path | None, _file("The moving image's label map.")] = None,
    fixed_mask: Annotated[Path | None, _file("Non-zero where the Jacobian counts.")] = None,
    backward: Annotated[Path | None, _file("The pair registered the other way round.")] = None,
    pairs: Annotated[
        Path | None, _file("A CSV of pairs with their landmarks or labels.", "Many pairs")
    ] = None,
    learn2reg: Annotated[
        Path | None, _file("A Learn2Reg data set, to score by its own rules.", "Learn2Reg")
    ] = None,
    config: Annotated[
        Path | None, _file("Its evaluation config, if kept elsewhere.", "Learn2Reg")
    ] = None,
    submission: Annotated[
        Path | None, _file("A new folder to write a batch's fields in.", "Learn2Reg")
    ] = None,
    rank_by: Annotated[
        str | None, _file("The scores that count, such as tre,tre,sdlogj.", "Ranking")
    ] = None,
    test: Annotated[
        str, Option(help="rank-sum or signed-rank.", rich_help_panel="Ranking")
    ] = "rank-sum",
) -> None:
    """Score finished registrations, ours or another tool's.

    Exits with 0 if every pair was scored, 1 if some could not be, and 2 on bad input.
    """
    with explained():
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
            raise InputError(
                "The pairs are given twice; use --pairs, --learn2reg or one pair's files."
            )
        if (config or submission) and not learn2reg:
            raise InputError("--config and --submission belong to a data set; add --learn2reg.")
        if submission and len(results) > 1:
            raise InputError("A submission is of one batch; give just that.")
        if then and (results[1:] or not is_one_pair):
            raise InputError("--then continues one transform; give just that, with its two images.")
        if out:
            check_report_folder(out)
        methods = []
        with progress_bar() as bar:
            if submission and learn2reg:
                evaluation.write_submission(
                    results[0], learn2reg, submission, config, on_progress=bar
                )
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
        ranking = evaluation.rank(methods, by, test) if len(methods) > 1 else None  # type: ignore[arg-type]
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
            say(f"Report: {evaluation.save_report(ranking or methods[0], out)}")
        if problems:
            raise typer.Exit(FAILED)


def _one_pair(paths: list[Path], format: str | None, **given: Any) -> Evaluation:
    from napari_reg import io
    from napari_reg.evaluation import evaluate
    from napari_reg.evaluation.subject import subject_of

    if bool(given["fixed"]) != bool(given["moving"]):
        raise InputError("Only one image is given; give both --fixed and --moving.")
    fixed, moving = (given[side] and io.read_image(given[side]) for side in ("fixed", "moving"))
    fixed_labels, moving_labels, mask = (
        given[role] and io.read_image(given[role], is_label=True)
        for role in ("fixed_labels", "moving_labels", "fixed_mask")
    )
    labels, backward = (fixed_labels, moving_labels), given["backward"]
    subject = subject_of(paths, fixed, moving, format, labels)
    landmarks = given["landmarks"] and io.read_landmarks(
        given["landmarks"],
        given["moving_landmarks"],
        fixed=subject.pair.fixed.grid,
        moving=subject.pair.moving.grid,
        format=given["landmark_format"],
    )
    return evaluate(
        subject, landmarks=landmarks, labels=labels, mask=mask, backward=backward, format=format
    )


def _names(paths: list[Path]) -> list[str]:
    """Return the files' names or, where those repeat, their paths."""
    names = [path.resolve().name for path in paths]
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
