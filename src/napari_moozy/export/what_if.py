"""Set a what-if beside its original, in the same words for the panel and for the report."""

import math
from collections.abc import Iterator, Sequence

from napari_moozy.heatmaps.legend import prediction_lines, prediction_text
from napari_moozy.records import Neighbours, Prediction, WhatIf
from napari_moozy.store.case import CaseResult


def answer(
    result: CaseResult, outcome: WhatIf, names: Sequence[str], neighbours: Neighbours | None = None
) -> str:
    """Say what was left out, what that changed, and how large the change is.

    ``names`` are what to call the slides, and ``neighbours`` a cohort's most similar cases.
    """
    analysed = sum(int(slide.used.sum()) for slide in result.slides)
    gone = (analysed - sum(outcome.patches.values())) / analysed
    share = "Less than 1%" if gone < 0.01 else f"{min(gone, 0.99):.0%}"
    left_out = f"{share} of the analysed tissue was left out."
    if _is_thinned(result):
        left_out = "The patches were sampled anew from what is left, which alone changes a little."
    elif gone <= 0:
        return "No analysed tissue was left out, so nothing changes."
    sentences = (
        left_out,
        *_changed_predictions(result, outcome, names),
        *_changed_lead(result, outcome, names),
        _size_of_change(outcome, neighbours),
    )
    return " ".join(sentences)


def _is_thinned(result: CaseResult) -> bool:
    """Tell whether a slide has more patches than were used. Their count then measures no area."""
    most = result.provenance.settings.max_patches
    is_capped = most and any(len(slide.features.grid) > most for slide in result.slides)
    return bool(is_capped or result.sampling)


def _predictions(
    result: CaseResult, outcome: WhatIf, names: Sequence[str]
) -> Iterator[tuple[str, Prediction, Prediction | None]]:
    """Yield each prediction's title, with the prediction before and after."""
    shown = dict(zip((slide.name for slide in result.slides), names, strict=True))
    later = {(after.task, after.slide): after for after in outcome.predictions}
    for before in result.predictions:
        if before.basis is None:  # Probes are not applied again.
            title = f"{before.task} ({shown[before.slide]})" if before.slide else before.task
            yield title, before, later.get((before.task, before.slide))


def _changed_predictions(
    result: CaseResult, outcome: WhatIf, names: Sequence[str]
) -> Iterator[str]:
    changed, kept, risks = [], 0, []
    for title, before, after in _predictions(result, outcome, names):
        if after is None:
            continue
        (was, old), (now, new) = prediction_lines(before)[0], prediction_lines(after)[0]
        if not before.probabilities:
            risks.append(f"For {title}, {old} " + ("stays." if old == new else f"becomes {new}."))
        elif was != now:
            changed.append(f"The prediction of {title} changes from {was} to {now}.")
        else:
            kept += 1
    yield from changed
    if kept:
        yield f"No {'other ' if changed else ''}predicted class changes."
    yield from risks
    if any(prediction.basis for prediction in result.predictions):
        yield "Probes were not applied again."


def _changed_lead(result: CaseResult, outcome: WhatIf, names: Sequence[str]) -> Iterator[str]:
    """Say which slide counts most, in a case of several."""
    if (before := result.slide_shares) is None or len(names) < 2 or not outcome.shares:
        return
    after = [outcome.shares.get(slide.name, 0.0) for slide in result.slides]
    was, now = int(before.argmax()), after.index(max(after))
    moved = f"its share goes from {before[now]:.0%} to {after[now]:.0%}"
    if was == now:
        yield f"{names[now]} still counts most; {moved}."
    else:
        yield f"{names[now]} now counts most, in place of {names[was]}; {moved}."


def _size_of_change(outcome: WhatIf, neighbours: Neighbours | None) -> str:
    """Set the change beside the one yardstick that there is: how far off other patients lie."""
    subject = "The model's summary of the case"
    if not (neighbours and neighbours.found and neighbours.found[0].distance > 0):
        amount = "less than 1%" if outcome.moved < 0.01 else f"{outcome.moved:.0%}"
        return (
            f"{subject} changes by {amount}. Whether that is much can only be told beside a "
            "cohort of other patients."
        )
    # A cosine distance grows as the square of the distance between two directions.
    ratio = math.sqrt(max(0.0, 1 - outcome.cosine) / neighbours.found[0].distance)
    amount = "less than a tenth" if ratio < 0.1 else f"{ratio:.1f} times"
    return (
        f"{subject} changes by {amount} {'of ' if ratio < 0.1 else ''}what sets it apart from the "
        f"most similar of {neighbours.searched:,} other patients' cases."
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
    for title, before, after in _predictions(result, outcome, names):
        rows.append((title, *_moved(before, after)))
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
