"""Say what a case's report holds, in what order, and write the model's part of it."""

import datetime
from collections import Counter
from collections.abc import Iterator

from napari_moozy.accessions import warns_of_mixture
from napari_moozy.export import pictures, what_if
from napari_moozy.export.context import ExportContext
from napari_moozy.export.report import reading, tissue
from napari_moozy.export.report.parts import Report, Section, drawn
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.legend import colour_line, prediction_lines, prediction_text, scale_line
from napari_moozy.records import Progress, SlideResult, patch_regions
from napari_moozy.slides.pixel_size import SOURCE_WORDS

_REGIONS_LISTED = 5
RESEARCH_USE = "For research use only. Nothing in this report is a diagnosis."


def report_of(context: ExportContext, progress: Progress) -> Report:
    """Write a case's report, leaving out the sections that it has nothing for."""
    sections = [
        *reading.conclusions(context),
        _slides(context),
        Section("Warnings", tuple(context.warnings()) or ("None.",)),
        *_predictions(context),
        *reading.overviews(context, progress),
        *reading.drawings(context, progress),
        *_heatmaps(context, progress),
        *_adaptive_regions(context, progress),
        *tissue.classes(context, progress),
        *tissue.deletion_tests(context),
        *reading.scores(context),
        *reading.places(context, progress),
        *_what_if(context),
        *_similar_cases(context),
        *_projection(context),
        _provenance(context),
    ]
    title = f"Case report: {context.case_name}"
    colours = context.legend.meaning[0].lower() + context.legend.meaning[1:]
    model = context.model.label
    meaning = f" Colours show {colours}" if context.kind else ""
    mixture = filter(warns_of_mixture, context.warnings())  # It puts the whole report in doubt.
    sampled = [sampling.notice] if (sampling := context.result.sampling) else []
    banner = " ".join([*mixture, *sampled, f"{RESEARCH_USE}{meaning} Model: {model}."])
    return Report(title, banner, RESEARCH_USE, sections)


def _slides(context: ExportContext) -> Section:
    shares = context.result.slide_shares
    rows = []
    for index, slide in enumerate(context.result.slides):
        grid = slide.features.grid
        used = int(slide.used.sum())
        source = SOURCE_WORDS.get(slide.source.mpp_source or "", "from the features")
        size = f"{grid.mpp:.4g} µm, {source}" if grid.mpp else "unknown"
        area = f"{used * (grid.level0_side * grid.mpp) ** 2 / 1e6:,.2f} mm²" if grid.mpp else ""
        roles = Counter(annotation.role for annotation in slide.annotations)
        regions = ", ".join(f"{count} to {role}" for role, count in roles.items()) or "none"
        share = "" if shares is None else f"{shares[index]:.0%}"
        count = f"{used:,}"
        if (others := slide.features.passed_over_xy) is not None:
            count += f", a sample of {len(grid) + len(others):,}"
        rows.append((context.names[index], size, count, area, regions, share))
    meaning = "A slide's share is its part of all that moves the case's embedding."
    table = ("Slide", "Pixel size", "Patches", "Their area", "Drawn regions", "Share"), *rows
    if shares is None:
        return Section("Slides", table=tuple(row[:-1] for row in table))
    return Section("Slides", (meaning,), table)


def _predictions(context: ExportContext) -> Iterator[Section]:
    about = f"By {context.model.label}."
    if any(prediction.risk is not None for prediction in context.result.predictions):
        about += " A higher risk means an earlier event."
    rows, bases = [], []
    for prediction in context.result.predictions:
        of = context.name_of(prediction.slide) if prediction.slide else "the case"
        rows.append((prediction.task, of, prediction_text(prediction_lines(prediction))))
        if prediction.basis:
            bases.append(f"{prediction.task}: {prediction.basis}")
    if rows:
        yield Section("Predictions", (about, *bases), (("Task", "Of", "Prediction"), *rows))


def _heatmaps(context: ExportContext, progress: Progress) -> Iterator[Section]:
    if context.kind is None:
        yield Section("Heatmaps", ("The case was analysed without heatmaps.",))
        return
    images = []
    for index, name in enumerate(context.names):
        progress("Drawing the overlays", index, len(context.names))
        images.append(drawn(pictures.outlined_figure(context, index), f"{name} and its heatmap"))
    about = (
        f"{colour_line(context.legend)} The scale runs {scale_line(context.within_slide)}, so "
        "some tissue is always at its top. Numbers mark the hotspots, and L the low regions."
    )
    yield Section("Heatmaps", (about,), pictures=tuple(images))


def _adaptive_regions(context: ExportContext, progress: Progress) -> Iterator[Section]:
    rows, images = [], []
    for index, (slide, name) in enumerate(zip(context.result.slides, context.names, strict=True)):
        if heaviest := _heaviest_regions(slide, name):
            progress("Drawing the regions of interest", index, len(context.names))
            rows += heaviest
            figure = pictures.interest_figure(context, index)
            images.append(drawn(figure, f"{name}'s region of interest"))
    about = (
        "The model divides each slide into regions, outlined in grey, whose weights add up to "
        "100%. A weight partly follows the region's size. The heaviest, in cyan, is the region of "
        "interest: what counts most in the embedding, which need not be a lesion. The table "
        "lists each slide's heaviest."
    )
    if rows:
        header = "Slide", "Region", "Weight", "Patches", "Centre"
        yield Section("Regions of interest", (about,), (header, *rows), tuple(images))


def _what_if(context: ExportContext) -> Iterator[Section]:
    """Yield the what-if only while the review's regions and ticks are those that it used."""
    result = context.result
    outcome = result.review.what_if
    choice = result.review.choice(slide.source.fingerprint for slide in result.slides)
    if outcome is None or (outcome.original, outcome.choice) != (result.key, choice):
        return
    changes = [
        f"{annotation.role} {context.text(annotation.name) or 'a region'} on {name}"
        for slide, name in zip(result.slides, context.names, strict=True)
        for annotation in patch_regions(result.review.annotations_of(slide.source.fingerprint))
        if annotation not in slide.annotations
    ]
    about = "The case was recomputed without some patches. All else here is the original."
    if changes:
        about += f" Its regions are dashed on the overviews: {'; '.join(changes)}."
    rows = what_if.comparison(result, outcome, context.names)
    answer = what_if.answer(result, outcome, context.names, context.neighbours)
    yield Section("What if", (about, answer), tuple(rows))


def _similar_cases(context: ExportContext) -> Iterator[Section]:
    if (similar := context.neighbours) is None:
        return
    cohort = "a cohort" if context.neutral else f"the cohort {similar.cohort}"
    about = (
        f"The nearest of {similar.searched:,} other patients' cases in {cohort}, by the cosine "
        "distance of their embeddings. Alike to the model does not mean the same diagnosis."
    )
    rows = [("Case", "Distance", similar.column or "")]
    rows += [(case.case_id, f"{case.distance:.3g}", case.label) for case in similar.found]
    if context.neutral:  # A column of the user's table may name a patient too.
        rows[1:] = [(f"similar-{number}", row[1], "") for number, row in enumerate(rows[1:], 1)]
    width = 3 if similar.column and not context.neutral else 2
    yield Section(
        "Similar cases", (f"{about} {similar.caveat}".strip(),), tuple(row[:width] for row in rows)
    )


def _projection(context: ExportContext) -> Iterator[Section]:
    if (projection := context.result.projection) is not None:
        about = "Each point is a patch, near patches that look alike. Long distances mean little."
        figure = pictures.projection_figure(context)
        picture = drawn(figure, "The patches by slide, heatmap and cluster")
        yield Section(f"{projection.method} of the patches", (about,), pictures=(picture,))


def _provenance(context: ExportContext) -> Section:
    made = context.result.provenance
    settings = made.settings
    encoder = made.patch_encoder
    patches = f"at most {settings.max_patches:,} a slide" if settings.max_patches else "all"
    if context.result.sampling:
        of_budget = f" of at most {settings.budget:,} a slide" if settings.budget else ""
        sample = f"an even sample{of_budget}"
        patches = f"{sample}; of those, {patches}" if settings.max_patches else sample
    enlarged = ", upsampled where the scan is coarser" if settings.upsample else ""
    rows = [
        ("Model", f"{context.model.label}; SHA-256 {context.model.sha256}"),
        ("Patch encoder", f"{encoder.name}; SHA-256 {encoder.sha256 or 'unknown'}"),
        ("Patches", f"{settings.magnification}x{enlarged}, {patches}"),
        ("Tissue sensitivity", f"{settings.tissue_sensitivity:g}"),
        ("Computed on", f"{settings.device}, {settings.precision}"),
        ("Software", f"napari-moozy {made.package_version}"),
        ("Report made on", datetime.date.today().isoformat()),
    ]
    if context.neutral:
        notes = "kept, and may still name someone" if context.keep_notes else "left out"
        rows.append(("Names", f"Neutral, with no times. Texts that readers typed are {notes}."))
    else:  # A checksum finds a slide in any archive that holds it.
        for slide in context.result.slides:
            rows.append((slide.name, f"SHA-256 {slide.source.fingerprint}"))
    return Section("Provenance", table=(("What", "Value"), *rows))


def _heaviest_regions(slide: SlideResult, name: str) -> list[tuple[str, ...]]:
    """Give table rows of (slide, region, weight, patches, centre), the heaviest first."""
    rows: list[tuple[str, ...]] = []
    for region in reversed(adaptive_regions(slide)[-_REGIONS_LISTED:]):
        number = f"{region.number}, of interest" if region.is_of_interest else f"{region.number}"
        centre = "x {:,.0f}, y {:,.0f}".format(*region.area.centroid.coords[0])
        rows.append((name, number, f"{region.weight:.1%}", f"{len(region.rows):,}", centre))
    return rows
