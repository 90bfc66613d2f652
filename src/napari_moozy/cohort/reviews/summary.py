"""Sum up the readers' rows for each model: its mean scores, and how far they agree on it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from napari_moozy.cohort.reviews.agreement import Agreement, Rating, agreement_of, counted
from napari_moozy.cohort.reviews.rows import ReviewRow
from napari_moozy.map_kinds import map_kind


@dataclass(frozen=True)
class ScoreSummary:
    """This sums up the shift or the gap scores of one map."""

    mean: float | None
    n: int  # scores
    cases: int
    agreement: Agreement

    def worded(self, name: str) -> str:
        """Say the mean and the agreement of the score with this name."""
        if self.mean is None:
            return f"No {name} scores."
        return (
            f"Mean {name} {self.mean:.2f}, from {counted(self.n, 'score')} of "
            f"{counted(self.cases, 'case')}. Agreement: {self.agreement.worded('case')}."
        )


@dataclass(frozen=True)
class MapSummary:
    """This sums up the scores of one of a model's maps."""

    map: str
    shift: ScoreSummary
    gap: ScoreSummary


@dataclass(frozen=True)
class ModelSummary:
    """This sums up all that readers said of one model."""

    model: str
    sha256: str
    maps: list[MapSummary]
    verdicts: Agreement  # at the places where readers answered the same question

    def lines(self) -> Iterator[str]:
        """Yield the summary in plain words."""
        for scored in self.maps:
            yield f"Model {self.model}, {map_kind(scored.map).title}:"
            yield f"  {scored.shift.worded('shift')}"
            yield f"  {scored.gap.worded('gap')}"
        if not self.maps:
            yield f"Model {self.model}:"
            yield "  No shift or gap scores."
        yield f"  Agreement on verdicts at this model's places: {self.verdicts.worded('place')}."


def model_names(rows: Sequence[ReviewRow]) -> list[str]:
    """Name each row's model, so that two rows share a name only if they share the model.

    Two files may both be called ``model.pt``, and one file may have been fed in two ways.
    """
    # Only the model that a case has now is known with its caveat.
    known = {row.model.sha256: row.model for row in sorted(rows, key=lambda row: bool(row.method))}
    files: dict[str, set[str]] = defaultdict(set)
    methods: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        files[known[row.model.sha256].name].add(row.model.sha256)
        methods[row.model.sha256] |= {row.method} - {""}
    names = []
    for row in rows:
        model = known[row.model.sha256]
        name = model.label
        if len(files[model.name]) > 1:
            name += f" [{model.sha256[:8]}]"
        if len(methods[model.sha256]) > 1:
            name += f" with {row.method or 'unknown patches'}"
        if row.score.is_sampled:
            name += ", SAMPLED"
        names.append(name)
    return names


def summaries_of(rows: Sequence[ReviewRow], names: Sequence[str]) -> list[ModelSummary]:
    """Sum up each model, given the name of each row's."""
    by_model: dict[str, list[ReviewRow]] = defaultdict(list)
    for row, name in zip(rows, names, strict=True):
        if name:
            by_model[name].append(row)
    return [_model_summary(name, own) for name, own in by_model.items()]


def _model_summary(name: str, rows: Sequence[ReviewRow]) -> ModelSummary:
    maps = []
    for kind in dict.fromkeys(row.score.map for row in rows if row.score.shift or row.score.gap):
        scored = [row for row in rows if row.score.map == kind]
        shift = _score_summary((row, row.score.shift) for row in scored)
        maps.append(MapSummary(kind, shift, _score_summary((row, row.score.gap) for row in scored)))
    verdicts = _by_unit(
        ((mark.slide, mark.square, mark.question), row.score.reader, str(mark.verdict))
        for row in rows
        for mark in (row.record.marks if row.record else ())
        if mark.verdict
    )
    return ModelSummary(name, rows[0].model.sha256, maps, agreement_of(verdicts, is_ordinal=False))


def _score_summary(scores: Iterable[tuple[ReviewRow, int | None]]) -> ScoreSummary:
    cases = _by_unit((row.case_key, row.score.reader, value) for row, value in scores if value)
    values = [value for case in cases for value in case]
    agreement = agreement_of(cases, is_ordinal=True)
    return ScoreSummary(fmean(values) if values else None, len(values), len(cases), agreement)


def _by_unit(ratings: Iterable[tuple[Hashable, str, Rating]]) -> list[list[Rating]]:
    """Group (unit, reader, rating) by unit. A reader counts once, even in copies of a cohort."""
    units: dict[Hashable, dict[str, Rating]] = defaultdict(dict)
    for unit, reader, rating in ratings:
        units[unit][reader] = rating
    return [list(by_reader.values()) for by_reader in units.values()]
