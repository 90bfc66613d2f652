"""A what-if beside its original, in the words of the panel and of the report."""

from collections.abc import Sequence

from napari_moozy.heatmaps.legend import prediction_lines
from napari_moozy.records import Prediction, WhatIf
from napari_moozy.store.case import CaseResult


def movement(outcome: WhatIf) -> str:
    return (
        f"The embedding moved by {outcome.moved:.1%} of its length; its cosine with the original "
        f"is {outcome.cosine:.5f}."
    )


def comparison(result: CaseResult, outcome: WhatIf, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Rows of (what, original, what if), under that header."""
    rows: list[tuple[str, ...]] = [("", "Original", "What if")]
    shares = result.slide_shares
    for index, slide in enumerate(result.slides):
        was = _part(int(slide.used.sum()), None if shares is None else shares[index])
        now = _part(outcome.patches.get(slide.name, 0), outcome.shares.get(slide.name))
        rows.append((names[index], was, now))
    shown = dict(zip((slide.name for slide in result.slides), names, strict=True))
    later = {(each.task, each.slide): each for each in outcome.predictions}
    for each in (it for it in result.predictions if it.basis is None):  # Probes are not kept.
        title = f"{each.task} ({shown[each.slide]})" if each.slide else each.task
        rows.append((title, *_moved(each, later.get((each.task, each.slide)))))
    return rows


def _part(patches: int, share: float | None) -> str:
    if not patches:
        return "left out"
    return f"{patches:,} patches" if share is None else f"{share:.0%} share, {patches:,} patches"


def _moved(was: Prediction, now: Prediction | None) -> tuple[str, str]:
    """The class that was likeliest, before and after; and its successor, if it has one."""
    name, value = prediction_lines(was)[0]
    before = " ".join(filter(None, (name, value)))
    if now is None:
        return before, "left out"
    lines = prediction_lines(now)
    kept = [line for line in lines if line[0] in (name, lines[0][0])]
    return before, ", ".join(" ".join(filter(None, line)) for line in kept)
