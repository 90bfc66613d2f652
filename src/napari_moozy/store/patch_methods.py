"""Notice when features from two releases' ways of cutting patches come together."""

from collections.abc import Iterable, Mapping

from napari_moozy.records import PATCH_METHOD, SlideResult
from napari_moozy.tables.wording import listed


def mixed_patch_methods(methods: Mapping[str, int | None]) -> str | None:
    """Name the slides or cases that were cut in an older way than the others, if any were.

    None or 0 stands for another tool's patches, of which nothing is known.
    """
    newest = max(filter(None, methods.values()), default=0)
    older = [name for name, method in methods.items() if method and method < newest]
    if not older:
        return None
    return (
        f"The patches of {listed(older)} were cut by an earlier napari-moozy, in another way than "
        "the others, so their features differ for a reason that is not in the tissue."
    )


def cut_unlike(slides: Iterable[SlideResult], cohort_method: int) -> str:
    """Warn if only one of a case and the cohort that it is compared with was cut in today's way."""
    ours = {slide.features.patch_method == PATCH_METHOD for slide in slides}
    if ours == {cohort_method == PATCH_METHOD}:
        return ""
    return (
        "The patches of this case and of the cohort were not cut by the same tool or release, "
        "which can shift the result."
    )
