"""What a case's report says, in parts that HTML and PDF both lay out."""

import datetime
import io
from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.figure import Figure
from PIL import Image

from napari_moozy.export import what_if
from napari_moozy.export.adaptive_regions import heaviest_regions
from napari_moozy.export.context import ExportContext, Place
from napari_moozy.export.pictures import interest_figure, overlay_of, png_bytes, projection_figure
from napari_moozy.heatmaps.legend import colour_line, prediction_lines, scale_line
from napari_moozy.records import Progress
from napari_moozy.slides.pixel_size import SOURCE_WORDS

_PLACE_SIDE = 336
RESEARCH_USE = "For research use only. Nothing in this report is a diagnosis."


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    alternative: str


@dataclass(frozen=True)
class Card:
    picture: Picture | None
    title: str
    lines: list[str]
    note: str


@dataclass(frozen=True)
class Section:
    """Plain text throughout. Its parts appear in this order."""

    heading: str
    paragraphs: tuple[str, ...] = ()
    table: tuple[tuple[str, ...], ...] = ()  # The first row is the header.
    pictures: tuple[Picture, ...] = ()
    cards: tuple[Card, ...] = ()


@dataclass(frozen=True)
class Report:
    title: str
    banner: str
    footer: str
    sections: list[Section]


def report_of(context: ExportContext, progress: Progress) -> Report:
    sections = [
        _slides(context),
        Section("Warnings", tuple(context.warnings()) or ("None.",)),
        *_predictions(context),
        *_heatmaps(context, progress),
        *_adaptive_regions(context, progress),
        *_places(context, progress),
        *_what_if(context),
        *_similar_cases(context),
        *_projection(context),
        _provenance(context),
    ]
    title = f"Case report: {context.case_name}"
    colours = context.legend.meaning[0].lower() + context.legend.meaning[1:]
    model = context.result.provenance.model.label
    return Report(
        title, f"{RESEARCH_USE} Colours show {colours} Model: {model}.", RESEARCH_USE, sections
    )


def _slides(context: ExportContext) -> Section:
    shares, rows = context.result.slide_shares, []
    for index, slide in enumerate(context.result.slides):
        grid, used = slide.features.grid, int(slide.used.sum())
        source = SOURCE_WORDS.get(slide.source.mpp_source or "", "from the features")
        roles = [annotation.role for annotation in slide.annotations]
        rows.append(
            (
                context.names[index],
                f"{grid.mpp:.4g} µm, {source}" if grid.mpp else "unknown",
                f"{used:,}",
                f"{used * (grid.level0_side * grid.mpp) ** 2 / 1e6:,.2f} mm²" if grid.mpp else "",
                ", ".join(f"{roles.count(it)} to {it}" for it in dict.fromkeys(roles)) or "none",
                "" if shares is None else f"{shares[index]:.0%}",
            )
        )
    meaning = "A slide's share is its part of all that moves the case's embedding."
    table = ("Slide", "Pixel size", "Patches", "Their area", "Drawn regions", "Share"), *rows
    if shares is None:
        return Section("Slides", table=tuple(row[:-1] for row in table))
    return Section("Slides", (meaning,), table)


def _predictions(context: ExportContext) -> Iterator[Section]:
    rows = [
        (
            each.task,
            context.name_of(each.slide) if each.slide else "the case",
            ", ".join(" ".join(filter(None, line)) for line in prediction_lines(each)),
        )
        for each in context.result.predictions
    ]
    if rows:
        about = f"By {context.result.provenance.model.label}."
        if any(each.risk is not None for each in context.result.predictions):
            about += " A higher risk means an earlier event."
        bases = (f"{it.task}: {it.basis}" for it in context.result.predictions if it.basis)
        yield Section("Predictions", (about, *bases), (("Task", "Of", "Prediction"), *rows))


def _heatmaps(context: ExportContext, progress: Progress) -> Iterator[Section]:
    if context.kind is None:
        yield Section("Heatmaps", ("The case was analysed without heatmaps.",))
        return
    pictures = []
    for index, name in enumerate(context.names):
        progress("Drawing the overlays", index, len(context.names))
        pictures.append(drawn(overlay_of(context, index, outlined=True), f"{name} and its heatmap"))
    about = (
        f"{colour_line(context.legend)} The scale runs {scale_line(context.within_slide)}, so "
        "some tissue is always at its top. Numbers mark the hotspots, and L the low regions."
    )
    yield Section("Heatmaps", (about,), pictures=tuple(pictures))


def _adaptive_regions(context: ExportContext, progress: Progress) -> Iterator[Section]:
    rows, pictures = [], []
    for index, (slide, name) in enumerate(zip(context.result.slides, context.names, strict=True)):
        if heaviest := heaviest_regions(slide, name):
            progress("Drawing the regions of interest", index, len(context.names))
            rows += heaviest
            pictures.append(drawn(interest_figure(context, index), f"{name}'s region of interest"))
    about = (
        "The model divides each slide into regions, outlined in grey, whose weights add up to "
        "100%. A weight partly follows the region's size. The heaviest, in cyan, is the region of "
        "interest: what counts most in the embedding, which need not be a lesion. The table "
        "lists each slide's heaviest."
    )
    if rows:
        header = "Slide", "Region", "Weight", "Patches", "Centre"
        yield Section("Regions of interest", (about,), (header, *rows), tuple(pictures))


def _places(context: ExportContext, progress: Progress) -> Iterator[Section]:
    headings = {"Hotspot": "Hotspots", "Low": "Low regions, for contrast", "Marked": "Other marks"}
    for kind, heading in headings.items():
        progress("Reading the hotspots", 0, 0)
        if cards := [_card(context, place) for place in context.places if place.kind == kind]:
            yield Section(heading, cards=tuple(cards))


def _card(context: ExportContext, place: Place) -> Card:
    slide, (left, top, side) = context.slides[place.slide_index], place.square
    mpp = context.result.slides[place.slide_index].features.grid.mpp
    picture = None
    if slide is not None:
        picture = _jpeg(
            Image.fromarray(slide.square_picture(place.square, _PLACE_SIDE)), place.title
        )
    where = f"x {left + side // 2:,}, y {top + side // 2:,}"
    lines = [
        context.names[place.slide_index],
        where,
        *([f"{side * mpp:.0f} µm wide"] if mpp else []),
    ]
    title = f"{place.title}: {place.verdict or 'not reviewed'}"
    return Card(picture, title, lines, context.text(place.mark.note))


def _what_if(context: ExportContext) -> Iterator[Section]:
    """Only while the review's regions and ticks are those that it was computed with."""
    result, review = context.result, context.result.review
    outcome, slides = review.what_if, [slide.source.fingerprint for slide in result.slides]
    if outcome is None or (outcome.original, outcome.choice) != (result.key, review.choice(slides)):
        return
    changes = [
        f"{annotation.role} {context.text(annotation.name) or 'a region'} on {name}"
        for slide, name in zip(result.slides, context.names, strict=True)
        for annotation in review.annotations_of(slide.source.fingerprint)
        if annotation not in slide.annotations
    ]
    annotations = (
        f" Its regions are dashed on the overviews: {'; '.join(changes)}." if changes else ""
    )
    about = (
        f"The case was recomputed without some patches. All else here is the original.{annotations}"
    )
    rows = what_if.comparison(result, outcome, context.names)
    yield Section("What if", (about, what_if.movement(outcome)), tuple(rows))


def _similar_cases(context: ExportContext) -> Iterator[Section]:
    if (similar := context.neighbours) is None:
        return
    cohort = "a cohort" if context.neutral else f"the cohort {similar.cohort}"
    about = (
        f"The nearest of {similar.searched:,} other patients' cases in {cohort}, by the cosine "
        "distance of their embeddings. Alike to the model does not mean the same diagnosis."
    )
    rows = [("Case", "Distance", similar.column or "")]
    rows += [(it.case_id, f"{it.distance:.3g}", it.label) for it in similar.found]
    if context.neutral:  # A column of the user's table may name a patient too.
        rows[1:] = [(f"similar-{number}", row[1], "") for number, row in enumerate(rows[1:], 1)]
    width = 3 if similar.column and not context.neutral else 2
    yield Section("Similar cases", (about,), tuple(row[:width] for row in rows))


def _projection(context: ExportContext) -> Iterator[Section]:
    if (projection := context.result.projection) is not None:
        about = "Each point is a patch, near patches that look alike. Long distances mean little."
        picture = drawn(projection_figure(context), "The patches by slide, heatmap and cluster")
        yield Section(f"{projection.method} of the patches", (about,), pictures=(picture,))


def _provenance(context: ExportContext) -> Section:
    made, slides = context.result.provenance, context.result.slides
    settings, cap = made.settings, made.settings.max_patches
    rows = [
        ("Model", f"{made.model.label}; SHA-256 {made.model.sha256}"),
        (
            "Patch encoder",
            f"{made.patch_encoder.name}; SHA-256 {made.patch_encoder.sha256 or 'unknown'}",
        ),
        (
            "Patches",
            f"{settings.magnification}x, " + (f"at most {cap:,} a slide" if cap else "all"),
        ),
        ("Tissue sensitivity", f"{settings.tissue_sensitivity:g}"),
        ("Computed on", f"{settings.device}, {settings.precision}"),
        ("Software", f"napari-moozy {made.package_version}"),
        ("Report made on", datetime.date.today().isoformat()),
    ]
    if not context.neutral:  # A checksum finds a slide in any archive that holds it.
        rows += [(slide.name, f"SHA-256 {slide.source.fingerprint}") for slide in slides]
    return Section("Provenance", table=(("What", "Value"), *rows))


def drawn(figure: Figure, alternative: str) -> Picture:
    return _jpeg(Image.open(io.BytesIO(png_bytes(figure))).convert("RGB"), alternative)


def _jpeg(image: Image.Image, alternative: str) -> Picture:
    image.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return Picture(buffer.getvalue(), alternative)
