"""Test a heatmap by removing its top patches, its bottom ones and random ones from the case."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import ttest_ind

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.scaling import display_ranks, pooled_ranks
from napari_moozy.map_kinds import EVIDENCE, Scale, evidence_target, map_kind
from napari_moozy.models.device import compute_as_before
from napari_moozy.models.protocol import Slides
from napari_moozy.pipeline.recompute import own_model
from napari_moozy.progress import PercentStep
from napari_moozy.records import CaseEncoding, Floats, Ints, Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.deletion import DeletionTest, map_checksum

SHARES = (0.05, 0.1, 0.25, 0.5)
RANDOM_DRAWS = 6
_FEWEST_PATCHES = 20  # A twentieth of fewer is no patch.
_STEP = PercentStep("Removing patches")


def deletion_test(
    result: CaseResult, kind: str, model_name: str, progress: Progress
) -> DeletionTest:
    """Run the model on the stored features without each of ``SHARES`` of the mapped patches.

    An evidence map is tested on its prediction, and any other map on the embedding.
    Patches go in the order in which the case's colours rank them.
    Random ones are as many from each slide as the top ones, since to thin one slide more than
    another moves a case whichever patches go.
    """
    ranks = _ranks([slide.maps[kind] for slide in result.slides], kind)
    mapped = int(np.isfinite(np.concatenate(ranks)).sum())
    if mapped < _FEWEST_PATCHES:
        raise MoozyError(
            f"A deletion test needs {_FEWEST_PATCHES} patches, and this map has {mapped}."
        )
    model = own_model(result, model_name, progress).slide_model
    target = kind.removeprefix(EVIDENCE) if kind.startswith(EVIDENCE) else ""
    if target and target not in model.evidence_targets:
        raise MoozyError(
            f"The evidence for {target} is a probe's, which the case does not hold, so it cannot "
            "be run again. Choose another map."
        )
    made = result.provenance.settings
    settings = replace(made, heatmaps=False, evidence=(), max_patches=None)
    compute = compute_as_before(settings)
    random = np.random.default_rng(0)
    top_first = _highest_first(ranks, random)
    orders = [top_first, top_first[::-1]]
    for _ in range(RANDOM_DRAWS):
        orders.append(_highest_first([_shuffled(own, random) for own in ranks], random))
    runs, done = 1 + len(orders) * len(SHARES), 0

    def report(_: str, part: int, whole: int) -> None:
        progress(_STEP, int(100 * (done + part / max(1, whole)) / runs), 100)

    def encoded_without(removed: Ints) -> CaseEncoding:
        nonlocal done
        encoding = model.encode(_without(result, removed), settings, compute, report)
        done += 1
        return encoding

    movement = _movement_from(encoded_without(top_first[:0]), target)
    counts = [round(share * mapped) for share in SHARES]
    top, bottom, *drawn = (
        tuple(movement(encoded_without(order[:count])) for count in counts) for order in orders
    )
    p_value = _p_value(top, drawn, are_lengths=not target)
    checksum = map_checksum(result.slides, kind)
    return DeletionTest(
        result.key, kind, checksum, target, SHARES, top, bottom, tuple(drawn), p_value
    )


def _ranks(maps: Sequence[Floats], kind: str) -> list[Floats]:
    """Rank as the colours do, but with no limit at which strong evidence ties."""
    if map_kind(kind).scale is Scale.RANKS:
        return pooled_ranks(maps)
    return display_ranks(maps)


def _highest_first(ranks: Sequence[Floats], random: np.random.Generator) -> Ints:
    """Order the mapped patches, which count through the whole case. Ties fall by lot."""
    every = np.concatenate(ranks)
    rows = random.permutation(np.flatnonzero(np.isfinite(every)))
    return rows[np.argsort(-every[rows], kind="stable")]


def _shuffled(ranks: Floats, random: np.random.Generator) -> Floats:
    shuffled, is_mapped = ranks.copy(), np.isfinite(ranks)
    shuffled[is_mapped] = random.permutation(ranks[is_mapped])
    return shuffled


def _p_value(top: Sequence[float], drawn: Sequence[Sequence[float]], are_lengths: bool) -> float:
    """Test whether the top patches' mean movement is above that of one more random draw."""
    moves = np.array([top, *drawn])
    if are_lengths:  # A few are very long, so they are far from normal as they stand.
        moves = np.log(moves.clip(min=1e-12))
    own, *chance = moves.mean(axis=1)
    if not np.ptp(chance):  # Nothing that is removed at random changes anything.
        return float(own <= chance[0])
    return float(ttest_ind([own], chance, alternative="greater").pvalue)


def _without(result: CaseResult, removed: Ints) -> Slides:
    """Give the patches that the model saw, less some that count through the whole case.

    A slide keeps its last patch, or the case would jump as it loses a slide.
    """
    slides, start = {}, 0
    for slide in result.slides:
        kept = slide.used.copy()
        own = removed[(removed >= start) & (removed < start + len(kept))] - start
        kept[own[: kept.sum() - 1]] = False
        slides[slide.name] = slide.features.only(kept)
        start += len(kept)
    return slides


def _movement_from(whole: CaseEncoding, target: str) -> Callable[[CaseEncoding], float]:
    """Give the measure of a change: the fall of a score, or the embedding's relative distance."""
    if target:
        return lambda part: _score(whole, target) - _score(part, target)
    length = np.linalg.norm(whole.embedding)
    return lambda part: float(np.linalg.norm(part.embedding - whole.embedding) / length)


def _score(encoding: CaseEncoding, target: str) -> float:
    """Give what an evidence map explains: a log-odds, risk or value, summed over any slides."""
    total = 0.0
    for prediction in encoding.predictions:
        if prediction.task == target:
            total += prediction.risk or prediction.value or 0
        chances = prediction.probabilities
        for name in (name for name in chances if evidence_target(prediction.task, name) == target):
            others = sum(chance for other, chance in chances.items() if other != name)
            own, rest = np.log(np.maximum([chances[name], others], np.finfo(np.float32).tiny))
            total += float(own - rest)
    return total
