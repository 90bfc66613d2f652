"""Set a what-if beside its original, in the same words for the panel and for the report."""

from collections.abc import Sequence

from napari_moozy.heatmaps.legend import prediction_lines, prediction_text
from napari_moozy.records import Prediction, WhatIf
from napari_moozy.store.case import CaseResult


def movement(outcome: WhatIf) -> str:
    """Say in a sentence how far the case's embedding moved."""
    return (
        f"The embedding moved by {outcome.moved:.1%} of its length; its cosine with the original "
        f"is {outcome.cosine:.5f}."
    )


def comparison(result: CaseResult, outcome: WhatIf, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Give table rows of (what, original, what if), with the header first.

    ``names`` are what to call the slides.
    """
    rows: list[tuple[str, ...]] = [("", "Original", "What if")]
    shares = result.slide_shares
    for index, slide in enumerate(result.slides):
        was = _part(int(slide.used.sum()), None if shares is None else shares[index])
        now = _part(outcome.patches.get(slide.name, 0), outcome.shares.get(slide.name))
        rows.append((names[index], was, now))
    shown = dict(zip((slide.name for slide in result.slides), names, strict=True))
    later = {(after.task, after.slide): after for after in outcome.predictions}
    for before in result.predictions:
        if before.basis is None:  # Probes are not applied again.
            title = f"{before.task} ({shown[before.slide]})" if before.slide else before.task
            rows.append((title, *_moved(before, later.get((before.task, before.slide)))))
    return rows


def _part(patches: int, share: float | None) -> str:
    if not patches:
        return "left out"
    return f"{patches:,} patches" if share is None else f"{share:.0%} share, {patches:,} patches"


def _moved(was: Prediction, now: Prediction | None) -> tuple[str, str]:
    """Describe the class that was likeliest, before and after, and any that has overtaken it."""
    likeliest = prediction_lines(was)[0]
    if now is None:
        return prediction_text([likeliest]), "left out"
    lines = prediction_lines(now)
    kept = [line for line in lines if line[0] in (likeliest[0], lines[0][0])]
    return prediction_text([likeliest]), prediction_text(kept)
