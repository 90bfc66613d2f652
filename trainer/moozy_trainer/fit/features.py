"""Check a request's slides and feature files, and extract the features that are lacking."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from moozy_trainer.config import Recipe
from moozy_trainer.data.corpus import read_corpus
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.fit.request import FitRequest
from napari_moozy.cohort.extract import extract_slides
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.loading import encoder_and_cutting
from napari_moozy.pipeline.other_tools.file_encoders import common_encoder, encoders_of
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.plan import check_with_choices, open_with_mpp
from napari_moozy.records import Cutting, Progress, no_progress
from napari_moozy.slide_files import is_feature_file
from napari_moozy.store.bags import is_bag
from napari_moozy.store.coordinates import no_coordinates
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.mpp import MppChoices, parse_mpp
from napari_moozy.tables.wording import Say


class Checked(NamedTuple):
    """This is what the check of one usable file found. A slide has no width yet."""

    patches: int
    width: int | None


@dataclass(frozen=True, eq=False)
class Features:
    """This says how a request's files become features."""

    files: Sequence[Path]
    options: AnalysisOptions
    encoder: str  # empty if all are feature files that name none
    cutting: Cutting | None  # None if there is no slide to cut
    mpp: dict[str, float]

    @classmethod
    def of(cls, request: FitRequest, recipe: Recipe, files: Sequence[Path], say: Say) -> "Features":
        """Choose the patch encoder: as asked, or that of the starting model, or of the files."""
        init, given = recipe.data.init, [file for file in files if is_feature_file(file)]
        name = request.patch_encoder or recipe.data.patch_encoder or None
        name = name or (None if init else common_encoder(encoders_of(given)))
        options = AnalysisOptions(
            init or AnalysisOptions.model,
            name,
            request.magnification,
            upsample=request.upsample,
            device=recipe.runtime.device,
        )
        if len(given) == len(files) and not init:
            return cls(files, options, PatchEncoder.named(name).name if name else "", None, {})
        encoder, cutting = encoder_and_cutting(options)
        own = encoder_and_cutting(AnalysisOptions(init))[0].name if init else encoder.name
        if own != encoder.name:
            raise MoozyError(
                f"{init} was trained on features of {own}, not {encoder.name}. Leave one out.",
                settings=["patch_encoder"],
            )
        mpp = parse_mpp(request.mpp, files, request.table_options, say)
        MppChoices(mpp, files)  # It refuses a name that fits no slide.
        return cls(files, options, encoder.name, cutting if len(given) < len(files) else None, mpp)

    def check(
        self, files: Sequence[Path], ranks: Ranks, workers: Workers, progress: Progress
    ) -> dict[Path, Checked | MoozyError]:
        """Open each file, and find each slide's tissue, without encoding any of it."""
        share, outcomes = ranks.share(files), []
        for outcome in workers.run(partial(_check, self), share, no_progress):
            outcomes.append(outcome)
            progress("Checking the slides", len(outcomes), len(share))
        checked = dict(ranks.gather(outcomes))
        widths = {
            file: it.width for file, it in checked.items() if isinstance(it, Checked) and it.width
        }
        for usual, _ in Counter(widths.values()).most_common(1):
            for file in (file for file in widths if widths[file] != usual):
                problem = f"{file} has features of width {widths[file]}, and most have {usual}."
                checked[file] = MoozyError(f"{problem} Extract it again.")
        return checked

    def extract(
        self,
        slides: Sequence[Path],
        run: RunFolder,
        ranks: Ranks,
        workers: Workers,
        say: Say,
        progress: Progress,
    ) -> dict[Path, Path | MoozyError]:
        """Give each slide's feature file, or why it has none. Those that are done are kept."""
        if not (slides and self.cutting):
            return {}
        # A first try may be corrected, and its features must not stand in the way of the next.
        kind = re.sub(r"[^\w.-]+", "_", f"{self.encoder}-{self.cutting.magnification}x")
        folder = run.path.absolute() / "features" / kind
        sizes, share = (
            MppChoices(self.mpp, self.files).of(slides),
            slice(ranks.rank, None, ranks.count),
        )
        made = list(extract_slides(slides, folder, self.options, sizes, workers, progress, share))
        files: dict[Path, Path | MoozyError] = {}
        for slide, outcome in ranks.gather(made):
            files[slide] = outcome if isinstance(outcome, MoozyError) else outcome.file
            for text in () if isinstance(outcome, MoozyError) else outcome.warnings:
                say(f"{slide.name}: {text}")
        return files


def _check(features: Features, file: Path, progress: Progress) -> Checked:
    if is_feature_file(file):
        if is_bag(file):
            raise no_coordinates(file)
        corpus = read_corpus([str(file)], features.encoder, True, lambda _: None, progress)
        return Checked(corpus.files[0].patches, corpus.width)
    assert features.cutting is not None
    slide = open_with_mpp(file, MppChoices(features.mpp, features.files))
    checked = check_with_choices(slide, features.cutting, progress, (), None)
    if checked.problem:
        raise checked.problem
    assert checked.grid is not None
    return Checked(len(checked.grid), None)
