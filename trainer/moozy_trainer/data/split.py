"""Split a run's samples by patient, as the tasks' tables say and otherwise at random."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from moozy_trainer.config import Recipe
from napari_moozy.cohort.patient_groups import connected_groups, hold_out
from napari_moozy.tables.splits import Side
from napari_moozy.tables.wording import Say


class Member(NamedTuple):
    """A member is a sample to place, or else only ties samples together or marks their side."""

    links: Iterable[Hashable]
    side: Side | None
    is_sample: bool
    strata: Collection[Hashable] = ()


def groups_by_side(members: Sequence[Member]) -> dict[Side | None, list[list[int]]]:
    """Group the samples that are linked, on the furthest from training of their sides."""
    groups: dict[Side | None, list[list[int]]] = {side: [] for side in (*Side, None)}
    for group in connected_groups([member.links for member in members]):
        sides = (side for index in group if (side := members[index].side) is not None)
        if samples := [index for index in group if members[index].is_sample]:
            groups[max(sides, default=None)].append(samples)
    return groups


def split_by_patient(
    members: Sequence[Member], recipe: Recipe, say: Say
) -> tuple[list[int], list[int]]:
    """Give the indices of the samples to train on and to validate on. Test ones are in neither."""
    groups = groups_by_side(members)
    on = {side: {index for group in its for index in group} for side, its in groups.items()}
    fold = recipe.data.fold
    for side, fate in ((Side.TEST, "are left out"), (Side.VAL, "are only validated on")):
        if count := len(on[side]):
            say(f"{count:,} samples are of {side.word} patients in fold {fold}, and {fate}.")
    strata = [member.strata for member in members]
    drawn = set(hold_out(groups[None], strata, recipe.data.validation_share, recipe.seed))
    return sorted(on[Side.TRAIN] | (on[None] - drawn)), sorted(on[Side.VAL] | drawn)
