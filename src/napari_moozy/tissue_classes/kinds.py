"""Tell whether a classifier was taught on the same kind of patch features as a case has."""

import math
from collections.abc import Iterator, Sequence

from napari_moozy.errors import MoozyError
from napari_moozy.records import EncoderIdentity, Provenance, SlideResult
from napari_moozy.store.classifier import Classifier, FeatureKind
from napari_moozy.store.encoder_names import stored_encoder_name

_SCALE_TOLERANCE = 0.1  # Scanners differ by so much at one nominal power.


def kind_of(slide: SlideResult, made: Provenance) -> FeatureKind:
    """Say how a slide's features were made."""
    features = slide.features
    scale = features.grid.target_magnification, features.grid.patch_size
    return FeatureKind(made.patch_encoder, *scale, features.patch_method)


def _require_same_kind(taught_on: FeatureKind, given: FeatureKind, what: str, where: str) -> None:
    """Refuse features that a classifier cannot read. ``what`` names it, and ``where`` them."""
    ours, theirs = taught_on.encoder, given.encoder
    if stored_encoder_name(ours.name) != stored_encoder_name(theirs.name):
        raise MoozyError(
            f"{what} was taught with the patch encoder {ours.name}, but {where} has {theirs.name}. "
            "Analyse with the same, or teach the classes again.",
            settings=["patch_encoder"],
        )
    if ours.sha256 and theirs.sha256 and ours.sha256 != theirs.sha256:
        raise MoozyError(
            f"{what} was taught with other weights of the patch encoder {ours.name} than {where} "
            "has. Teach the classes again."
        )
    ours_at, theirs_at = taught_on.magnification, given.magnification
    if ours_at and theirs_at and not math.isclose(ours_at, theirs_at, rel_tol=_SCALE_TOLERANCE):
        raise MoozyError(
            f"{what} was taught at a magnification of {ours_at:.3g}x, but {where} has patches at "
            f"{theirs_at:.3g}x. Analyse at the same, or teach the classes again.",
            settings=["magnification"],
        )


def require_fitting_ahead(
    classifier: Classifier, encoder: str, magnification: int | None, what: str
) -> None:
    """Refuse a classifier before a slow analysis, as far as that analysis's settings tell."""
    planned = FeatureKind(EncoderIdentity(encoder), magnification)
    _require_same_kind(classifier.kind, planned, what, "this analysis")


def require_fitting(
    classifier: Classifier, slides: Sequence[SlideResult], made: Provenance, what: str
) -> None:
    """Refuse a classifier that cannot read every one of these slides. ``what`` names it."""
    for slide in slides:
        _require_same_kind(classifier.kind, kind_of(slide, made), what, slide.name)
        taught, given = classifier.examples.features.shape[1], slide.features.values.shape[1]
        if taught != given:
            raise MoozyError(
                f"{what} was taught on features {taught} wide, but {slide.name} has {given}. They "
                "are from another patch encoder, so teach the classes again."
            )


def doubts(taught_on: FeatureKind, kinds: Sequence[FeatureKind]) -> Iterator[str]:
    """Warn of differences between two kinds of features that are too small to refuse."""
    every = [taught_on, *kinds]
    if None in {kind.magnification for kind in every}:
        yield "A feature file gives no magnification, so it may be another than the examples'."
    if len({(kind.patch_size, kind.patch_method) for kind in every}) > 1:
        yield (
            "The examples and these slides were not all cut into patches by the same tool or "
            "release, or at the same size, which can shift the classes."
        )
