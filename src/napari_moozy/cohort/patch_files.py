"""Match a cohort's slides to a folder of another tool's files of patches, by their names."""

from collections.abc import Sequence
from pathlib import Path

from napari_moozy.cohort.listing import feature_files_below
from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.other_tools.pairing import COORDINATES_ENDING
from napari_moozy.slide_files import FEATURE_SUFFIXES, is_feature_file
from napari_moozy.slide_names import SlideIndex, stem_of
from napari_moozy.store.features import widths_in
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.tables.wording import Say, listed


def candidate_patches(folder: Path, files: Sequence[Path]) -> dict[Path, list[Path]]:
    """Give each slide the files below a folder that are named after it."""
    if not folder.is_dir():
        raise MoozyError(f"{folder} is not a folder. Give the one with the files of patches.")
    below = sorted(feature_files_below(folder.absolute()))
    index = SlideIndex(file for file in below if file.suffix.lower() in FEATURE_SUFFIXES)
    found = {}
    for slide in (file for file in files if not is_feature_file(file)):
        names = slide.name, stem_of(slide), stem_of(slide) + COORDINATES_ENDING
        named = (index.candidates(str(slide.parent / name)).files for name in names)
        found[slide] = list(dict.fromkeys(file for of_name in named for file in of_name))
    if not any(found.values()):
        raise MoozyError(
            f"No file in {folder} is named after one of the slides. Check both folders.",
            settings=["patches"],
        )
    return found


def chosen_patches(candidates: dict[Path, list[Path]], encoder: str, say: Say) -> dict[Path, Path]:
    """Choose each slide's file, and refuse a choice that is ambiguous.

    Tools keep coordinates and each encoder's features apart, so the encoder's own file comes first.
    """
    chosen: dict[Path, Path] = {}
    owners: dict[Path, Path] = {}
    for slide, named in candidates.items():
        files = _most_useful(named, encoder) if len(named) > 1 else named
        if len(files) > 1:
            raise MoozyError(
                f"The patches of {slide} could be {files[0]} or {files[1]}. Give a folder that "
                "holds only one of them.",
                settings=["patches"],
            )
        for file in files:
            if owners.setdefault(file, slide) != slide:
                raise MoozyError(
                    f"{file} could be of {owners[file]} or of {slide}. Put the patches in folders "
                    "that are named as the slides' are."
                )
            chosen[slide] = file
    if unpaired := [slide.name for slide in candidates if slide not in chosen]:
        say(
            f"{listed(unpaired)}: no file of patches has that name, so the tissue was found and "
            "cut here, unlike the other slides'."
        )
    return chosen


def _most_useful(files: list[Path], encoder: str) -> list[Path]:
    ranks = [_usefulness(file, encoder) for file in files]
    return [file for file, rank in zip(files, ranks, strict=True) if rank == max(ranks)]


def _usefulness(file: Path, encoder: str) -> tuple[bool, bool, bool]:
    with skipping_bad_file():
        widths = widths_in(file)
        return encoder in widths, None in widths, not widths
    return False, False, False
