"""An evaluation's folder: a page to read, a table, and every figure as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_reg.batch.exporting import MANIFEST, check_export, exporting
from napari_reg.evaluation import learn2reg, physical
from napari_reg.evaluation.pictures import pictures_of
from napari_reg.evaluation.ranking import Ranking
from napari_reg.evaluation.scores import Evaluation, Evaluations
from napari_reg.io import tables
from napari_reg.io.pages import write_page
from napari_reg.io.result_folder import free_path, strict_json
from napari_reg.result import versions

_FILES = PAGE, TABLE, FIGURES = "report.html", "metrics.csv", "metrics.json"
_FORMAT, _VERSION = "napari-reg evaluation", 1
_SHOWN = 12  # pairs with pictures, which keeps the page small enough to mail


def save_report(findings: Evaluation | Evaluations | Ranking, folder: str | Path) -> Path:
    """Write report.html, metrics.csv and metrics.json in `folder`, and return the page's path."""
    folder = Path(folder)
    check_report_folder(folder)
    if isinstance(findings, Evaluation):
        findings = Evaluations(findings.name, [findings])
    ranking = findings if isinstance(findings, Ranking) else None
    methods = findings.methods if isinstance(findings, Ranking) else [findings]
    with exporting(folder, _FILES) as draft:
        _write_page(draft / PAGE, methods, ranking)
        _write_table(draft / TABLE, methods)
        figures = _as_json(methods[0])
        if ranking:
            places = [vars(place) for place in ranking.places]
            figures = {"ranking": places, "methods": list(map(_as_json, methods))}
        header = {"format": _FORMAT, "format_version": _VERSION, "versions": versions()}
        (draft / FIGURES).write_text(strict_json(header | figures))
        if unlisted := _unlisted_report(folder):
            (aside := free_path(folder / "earlier-report")).mkdir()
            for name in unlisted:
                (folder / name).rename(aside / name)
    return folder / PAGE


def check_report_folder(folder: Path) -> None:
    """Raise unless a report can be saved in `folder`, replacing at most an unedited one."""
    check_export(folder, set(_FILES) - _unlisted_report(folder))


def _unlisted_report(folder: Path) -> set[str]:
    """Return the files of a report that has no digests to tell whether it was edited."""
    try:
        is_report = json.loads((folder / FIGURES).read_bytes())["format"] == _FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    is_unlisted = is_report and not (folder / MANIFEST).exists()
    return {name for name in _FILES if is_unlisted and (folder / name).is_file()}


def _write_page(path: Path, methods: Sequence[Evaluations], ranking: Ranking | None) -> None:
    first = methods[0]
    scored = [] if ranking else [case for case in first.cases if not case.problem]
    shown = sorted(scored, key=_badness, reverse=True)[:_SHOWN]
    meanings = learn2reg.DEFINITIONS if first.task else physical.DEFINITIONS
    what = f"Ranking of {len(methods)} methods" if ranking else f"Evaluation of {first.name}"
    write_page(
        path,
        "evaluation.html",
        title=f"{what}, by the definitions of Learn2Reg's {first.task}" if first.task else what,
        methods=methods,
        ranking=ranking,
        shown=len(shown),
        cases=((case, pictures_of(case)) for case in shown),
        definitions={h: meanings[s.metric] for own in methods for h, s in own.columns.items()},
        versions=versions(),
        infinity=math.inf,
        round_up=_round_up,
    )


def _write_table(path: Path, methods: Sequence[Evaluations]) -> None:
    headings = list({heading: None for method in methods for heading in method.columns})
    rows = (
        [
            method.name,
            case.name,
            case.status,
            case.problem or case.reason,
            *("" if math.isnan(value) else value for value in map(case.value, headings)),
        ]
        for method in methods
        for case in method.cases
    )
    tables.write_table(path, ["method", "name", "status", "reason", *headings], rows)


def _as_json(method: Evaluations) -> dict[str, Any]:
    """Lay the scores out as Learn2Reg's metrics.json does."""
    aggregates = method.aggregates()
    if method.task:
        aggregates = {method.columns[heading].title: own for heading, own in aggregates.items()}
    cases = {
        case.name: {
            key: {"mean": s.value, "unit": s.unit, "before": s.before, "detailed": dict(s.details)}
            for key, s in case.scores.items()
        }
        for case in method.cases
    }
    verdicts = {c.name: {"status": c.status, "reason": c.reason} for c in method.cases if c.status}
    return {
        "name": method.name,
        "definitions": f"Learn2Reg {method.task}" if method.task else "physical",
        "aggregates": aggregates,
        "cases": cases,
        "verdicts": verdicts,
        "problems": {case.name: case.problem for case in method.cases if case.problem},
    }


def _badness(case: Evaluation) -> tuple[int, float]:
    main = next((s for s in case.scores.values() if s.metric in ("tre", "dice")), None)
    error = 0.0 if main is None else -main.value if main.higher_is_better else main.value
    return {"failed": 2, "doubtful": 1}.get(case.status, 0), error


def _round_up(value: float) -> float:
    """Return the end of an axis that five round steps divide."""
    decade = 10 ** math.floor(math.log10(value or 1))
    return next(step * decade for step in (1, 1.5, 2, 2.5, 5, 7.5, 10) if step * decade >= value)
