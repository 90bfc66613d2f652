"""Read a case's review into a row for each reader. Only its two small JSON files are read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from napari_moozy.export.readers import UNNAMED
from napari_moozy.records import ModelIdentity
from napari_moozy.store.manifest import Manifest
from napari_moozy.store.reviews.review import Conclusion, Review, Score, Verdict

COLUMNS = (
    *("case_id", "reader", "model", "map", "shift", "gap", *get_args(Verdict), "conclusion"),
    *("first_conclusion", "finished", "time", "blinded_to", "model_sha256", "cohort"),
)
Cell = str | int | None


@dataclass(frozen=True)
class ReviewRow:
    """A row is one reader's record of one case.

    A reader who scored several maps or models of the case has a further row for each of those, with
    no ``record``, so that no verdict counts twice.
    """

    cohort: Path
    case_id: str
    case_key: tuple[str, ...]  # the same for the same slides in any cohort
    model: ModelIdentity  # with no name if the case was neither analysed nor scored
    method: str  # the patch encoder and magnification, if they are known
    score: Score
    conclusion: Conclusion
    record: Review | None

    @property
    def reader(self) -> str:
        """This is the reader's name as the table gives it."""
        return self.score.reader or UNNAMED

    def cells(self, model: str) -> tuple[Cell, ...]:
        """Give the row's value for each of ``COLUMNS``, with its model under this name."""
        score, conclusion = self.score, self.conclusion
        given = Counter(mark.verdict for mark in (self.record.marks if self.record else ()))
        verdicts = (given[verdict] if self.record else None for verdict in get_args(Verdict))
        return (
            *(self.case_id, self.reader, model, score.map, score.shift, score.gap, *verdicts),
            *(conclusion.text, conclusion.first_text, "yes" if conclusion.is_finished else "no"),
            *(conclusion.time, " ".join(conclusion.blinded_to), self.model.sha256),
            str(self.cohort),
        )


def rows_of(
    cohort: Path, case_id: str, manifest: Manifest | None, review: Review
) -> Iterator[ReviewRow]:
    """Yield the rows of one case. One that is yet to be analysed has no manifest."""
    model, method = ModelIdentity("", ""), ""
    is_sampled = manifest is not None and manifest.is_sampled
    case_key: tuple[str, ...] = str(cohort), case_id
    if manifest:
        made = manifest.provenance
        model, method = made.model, f"{made.patch_encoder.name} at {made.settings.magnification}x"
        case_key = tuple(sorted(slide.fingerprint for slide in manifest.slides))
        review = review.only(case_key)
    for reader in review.readers:
        record = review.seen_by(reader, alone=True)
        conclusion = next(iter(record.conclusions), Conclusion(reader))
        scores = sorted(
            record.scores,
            key=lambda score: (score.model_sha256 != model.sha256, score.is_sampled != is_sampled),
        )
        unscored = Score(reader, model.name, model.sha256, "", is_sampled=is_sampled)
        for number, score in enumerate(scores or [unscored]):
            is_present = score.model_sha256 == model.sha256
            scored = model if is_present else ModelIdentity(score.model, score.model_sha256)
            how, own = method if is_present else "", None if number else record
            yield ReviewRow(cohort, case_id, case_key, scored, how, score, conclusion, own)
