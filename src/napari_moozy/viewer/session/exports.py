"""Hand the open case on, with the map that is chosen and the cohort's similar cases."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_moozy.export.context import ExportContext
from napari_moozy.export.formats import ExportFormat
from napari_moozy.export.writing import export
from napari_moozy.records import Progress
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.cohort import OpenCohort
from napari_moozy.viewer.session.events import EXPORT, Status
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.review import Reviewing

_BLINDED = "An export would show what the reader study hides, so none can be made now."


@dataclass(eq=False)
class Exports:
    """This part writes exports, one at a time."""

    case: OpenCase
    jobs: Jobs
    status: Status
    heatmap: Heatmap
    cohort: OpenCohort
    review: Reviewing

    def obstacle(self, exporter: ExportFormat) -> str | None:
        """Say why a format cannot be written now, if that is so."""
        busy = "Wait for the last export." if self.jobs.is_running(EXPORT) else None
        no_maps = self.case.no_maps if exporter.needs_heatmap else None
        return self.case.no_result or self._blinding or no_maps or busy

    @property
    def _blinding(self) -> str | None:
        """This refuses an export to a reader from whom a study hides something."""
        study = self.case.study
        # The heatmap alone is hidden only until the reader's first conclusion.
        is_blinded = self.case.blinds.hidden or (study and replace(study, heatmap=False).hidden)
        return _BLINDED if is_blinded else None

    def context(self, neutral: bool, keep_notes: bool = False) -> ExportContext:
        """Give the case as it is shown now, with neutral names if they are wanted."""
        self.review.catch_up()
        result, style = self.case.reviewed, self.heatmap.style
        assert result is not None
        if self.case.study is not None:
            result = replace(result, review=self.case.record)
        kind = style.kind if style.kind in result.kinds else None
        return ExportContext(
            result, neutral, kind, style.within_slide, self.cohort.place.neighbours, keep_notes
        )

    def write(self, context: ExportContext, exporter: ExportFormat, path: Path) -> None:
        """Write an export to a file, or into a folder."""
        if self._blinding:
            self.status.fail(self._blinding)
            return
        self.status.say("Exporting…")
        work = partial(_export, context, exporter, path)
        self.jobs.start(EXPORT, work, self.status.say, self.status.progress_messages())


def _export(context: ExportContext, exporter: ExportFormat, path: Path, progress: Progress) -> str:
    """Write an export, and give what to tell the user."""
    written = export(context, exporter, path, progress)
    lacks = list(context.absences()) if exporter.shows_tissue else []
    if exporter.shows_projection and context.kind and context.result.needs_projection():
        instead = "a PCA stands in for it" if context.result.projection else "is not in it"
        lacks.append(f"The UMAP was not ready, and {instead}.")
    where = path if written == [path] else f"{len(written)} files in {path}"
    return "\n".join([f"Wrote {where}", *lacks, *context.cautions()])
