"""Find a worklist's cases: in a folder of accession folders, or by a table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from napari_moozy.accessions import accession_in, mixed_accessions
from napari_moozy.cohort.listing import OF_RESULTS, find_cases
from napari_moozy.cohort.worklist.plan import Grouping, Plan, moved
from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import PICTURE_SUFFIXES, slides_below, slides_in
from napari_moozy.slide_names import folded, stem_of
from napari_moozy.store.cohort import CASE_COLUMN, SLIDE_COLUMN
from napari_moozy.store.files.litter import is_litter
from napari_moozy.tables.cases import ListedCase, Listing
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, listed

_LOOSE = "It lies in no subfolder, and so is a case of its own."
GROUPINGS: dict[Grouping, str] = {
    "subfolder": "each subfolder, with all that is below it",
    "folder": "each folder that holds slides, however deep",
    "accession": "each accession in the slides' names",
    "slide": "each slide",
}


def natural_key(name: str) -> list[str | int]:
    """Give the key that sorts A2 before A10, in any letter case."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def listing_of(plan: Plan, say: Say) -> Listing:
    """Find the cases of a plan."""
    return settled_listing(plan, say)[1]


def settled_listing(plan: Plan, say: Say) -> tuple[Plan, Listing]:
    """Find the cases of a plan, and give it back with its grouping, if that had to be chosen."""
    if not os.path.isdir(plan.slides):  # noqa: PTH112 (Path's raises for a closed folder.)
        raise MoozyError(moved(plan.slides))
    try:
        if plan.table is not None:
            return plan, find_cases(plan.table, plan.slides, say, options=plan.table_options)
        tree = _Tree(plan.slides)
    except OSError as error:
        raise _unreadable(error) from error
    if not (tree.loose or tree.below):
        raise MoozyError(
            f"No slides were found in {plan.slides}. Open a folder that has a subfolder of slides "
            "for each patient."
        )
    plan = replace(plan, grouping=plan.grouping or tree.likely_grouping())
    assert plan.grouping is not None
    if tree.left_out:
        names = listed(map(plan.key_of, tree.left_out))
        say(f"Pictures that lie beside scans are left out: {names}.")
    return plan, _as_listing(plan, _told_apart(tree.cases(plan.grouping)))


class _Tree:
    """This holds a folder's own slides, those below each subfolder, and why any has none."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.left_out: list[Path] = []
        self.below: dict[str, list[Path]] = {}
        self.problems: dict[str, str] = {}
        self.loose, folders = slides_in(root, pictures=True)
        of_mirax = {path.with_suffix("") for path in self.loose if path.suffix.lower() == ".mrxs"}
        for folder in folders:
            if folder not in of_mirax and not is_litter(folder.name):
                self._look_into(folder)
        has_scans = any(map(_is_scan, (path for own in self.below.values() for path in own)))
        self.loose = self._without_pictures(self.loose, has_scans)

    def likely_grouping(self) -> Grouping:
        """Choose the grouping that the names and folders speak for."""
        if not self.below:
            is_one_patient = accession_in(self.root.name) and not mixed_accessions(self.loose)
            return "folder" if is_one_patient else "accession"
        for name, slides in self.below.items():
            inner = {path.parts[-2] for path in slides} - {name}
            if len({*filter(None, map(accession_in, inner))}) > 1 and not accession_in(name):
                return "folder"  # The subfolders are days or batches.
        return "subfolder"

    def cases(self, grouping: Grouping) -> Iterator[ListedCase]:
        """Share the slides out among cases."""
        groups: dict[tuple[str, bool], list[Path]] = defaultdict(list)
        for subfolder, slides in (("", self.loose), *self.below.items()):
            for slide in slides:
                groups[self._case_of(slide, subfolder, grouping)].append(slide)
        for (name, is_loose), slides in groups.items():
            doubt = ""
            if grouping == "subfolder" and is_loose:
                doubt = _LOOSE
            elif grouping == "subfolder" and len({slide.parts[:-1] for slide in slides}) > 1:
                folders = listed(dict.fromkeys(slide.parent.name for slide in slides))
                doubt = f"Its slides lie in several folders ({folders}). Are they one patient's?"
            ordered = sorted(slides, key=lambda slide: (slide.parts[:-1], natural_key(slide.name)))
            yield ListedCase(name, tuple(ordered), doubt=doubt)
        yield from (ListedCase(name, (), problem) for name, problem in self.problems.items())

    def _case_of(self, slide: Path, subfolder: str, grouping: Grouping) -> tuple[str, bool]:
        """Name a slide's case, and tell whether that name is a loose slide's."""
        if grouping == "subfolder" and subfolder:
            return subfolder, False
        place = slide.relative_to(self.root)
        if grouping == "folder":  # A DICOM series may be the subfolder itself.
            return "/".join(place.parts[:-1]) or subfolder or self.root.name, False
        name = "/".join((*place.parts[:-1], stem_of(slide)))
        return (name if grouping == "slide" else accession_in(stem_of(slide)) or name), True

    def _look_into(self, folder: Path) -> None:
        try:
            slides = list(slides_below(folder, pictures=True, stop_at=OF_RESULTS))
        except OSError as error:
            self.problems[folder.name] = str(_unreadable(error))
            return
        if slides == [folder] and folder.suffix.lower() == ".zarr":
            self.loose.append(folder)
        elif slides:
            self.below[folder.name] = self._without_pictures(slides)
        elif not any(os.path.lexists(folder / name) for name in OF_RESULTS):
            self.problems[folder.name] = "Its folder holds no slides."

    def _without_pictures(self, slides: list[Path], has_scans: bool = False) -> list[Path]:
        """Beside a scan, a picture is a preview, a label or a request form."""
        if not (has_scans or any(map(_is_scan, slides))):
            return slides
        self.left_out += [path for path in slides if not _is_scan(path)]
        return list(filter(_is_scan, slides))


def _is_scan(path: Path) -> bool:
    return not path.name.lower().endswith(PICTURE_SUFFIXES)


def _told_apart(cases: Iterable[ListedCase]) -> list[ListedCase]:
    """Refuse a case that has another's name, since the two would share one folder of results."""
    kept: dict[str, ListedCase] = {}
    for case in sorted(cases, key=lambda case: (case.doubt == _LOOSE, not case.files)):
        name = written = case.case_id.encode(errors="replace").decode()
        while folded(name) in kept:
            name += " (again)"
        if name != written:
            problem = f"Another case is called {written}. Rename one, or put its slides with those."
            case = ListedCase(name, (), case.problem or problem)
        kept[folded(name)] = case if name == case.case_id else replace(case, case_id=name)
    return sorted(kept.values(), key=lambda case: natural_key(case.case_id))


def _as_listing(plan: Plan, cases: list[ListedCase]) -> Listing:
    """Give the cases as if a table had listed them."""
    pairs = [(case.case_id, file) for case in cases for file in case.files or (None,)]
    rows = [[case_id, file.name if file else ""] for case_id, file in pairs]
    header, lines = [CASE_COLUMN, SLIDE_COLUMN], list(range(1, len(rows) + 1))
    table = Table(plan.slides, header, rows, lines, CASE_COLUMN, SLIDE_COLUMN)
    return Listing(table, [case_id for case_id, _ in pairs], [file for _, file in pairs], cases)


def _unreadable(error: OSError) -> MoozyError:
    return MoozyError(f"{error.filename} cannot be read ({error.strerror}). Check its permissions.")
