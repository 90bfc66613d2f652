"""Hold the pixel sizes that a user gave: for named slides, from a table, and for unknown sizes."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.options import TableOptions
from napari_moozy.slide_files import is_feature_file
from napari_moozy.slide_names import Candidates, SlideIndex, folded, paths_named
from napari_moozy.tables.patient_slides import slides_of_patients
from napari_moozy.tables.read import read_case_table
from napari_moozy.tables.wording import Say

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
ANY_UNKNOWN = "*"
PixelSizes = float | Mapping[str, float] | None


class MppChoices:
    """This holds microns per pixel ``by_path``, and a ``fallback`` for slides that state none."""

    def __init__(self, given: PixelSizes, paths: Sequence[Path]) -> None:
        by_key = given if isinstance(given, Mapping) else {ANY_UNKNOWN: given}
        self.fallback = by_key.get(ANY_UNKNOWN)
        named = {str(key): mpp for key, mpp in by_key.items() if key != ANY_UNKNOWN}
        path_of = paths_named(list(named), paths, "mpp")
        self.by_path = {path_of[key]: mpp for key, mpp in named.items()}

    def of(self, paths: Sequence[Path]) -> dict[str, float]:
        """Give the choices that concern some of the slides, in the form that a user gives."""
        sizes = {str(path): mpp for path in paths if (mpp := self.by_path.get(path)) is not None}
        return sizes if self.fallback is None else sizes | {ANY_UNKNOWN: self.fallback}


def sizes_in_table(
    table_path: Path, paths: Sequence[Path], options: TableOptions, say: Say
) -> dict[str, float]:
    """Read pixel sizes by path from a ``wsi,mpp`` table, which may list other slides, or fewer.

    If it names patients and no slides, a row gives the size of all that patient's slides.
    """
    table = read_case_table(table_path, options, say, is_one_of_several=True)
    column = table.find(options.slide_column or "wsi") or table.slide_column
    names = table.texts(str(column or table.case_column))
    sizes = table.numbers(table.require("mpp"), below=1000)
    table.report_missing(table.require("mpp"), say)
    index = SlideIndex((path for path in paths if not is_feature_file(path)), same_file=True)
    match = _slides_of_rows if column else _slides_of_patients_rows
    found: dict[str, float] = {}
    is_any_listed = False
    for row, (path, *rivals) in match(names, index, table_path):
        is_any_listed = True
        if rivals:
            raise MoozyError(
                f"{table.where(row)}: {names[row]} could be {path} or {rivals[0]}. "
                "Give each a row, with its folder and extension."
            )
        if (mpp := sizes[row]) is not None and found.setdefault(str(path), mpp) != mpp:
            raise MoozyError(
                f"{table.where(row)} gives {path.name} a second pixel size. Keep one, "
                "or write each slide's folder."
            )
    if not is_any_listed:
        raise MoozyError(
            f"{table_path} lists none of these slides, such as {paths[0].name}. Check that its "
            f"{column or table.case_column} column holds their file names.",
            settings=["slide_column"],
        )
    if not found:
        say(f"{table_path} leaves mpp blank for these slides, so it sets no pixel size.")
    return found


def _slides_of_patients_rows(
    names: Sequence[str | None], index: SlideIndex, table: Path
) -> Iterator[tuple[int, list[Path]]]:
    """Yield each patient's row with each of their slides."""
    absolute = {path.absolute(): path for path in index.names}
    files = {path: index.names[given] for path, given in absolute.items()}
    # The slides of one case may all lie in the patient's own folder, so that one counts too.
    roots = [Path(os.path.commonpath([path.parent for path in files])).parent] if files else []
    slides = slides_of_patients(filter(None, names), files, roots, table)
    of_patient = {folded(patient): its for patient, its in slides.items()}
    for row, name in enumerate(names):
        for path in chain.from_iterable(of_patient.get(folded(name or ""), [])):
            yield row, [absolute[path]]


def _slides_of_rows(
    names: Sequence[str | None], index: SlideIndex, table: Path
) -> Iterator[tuple[int, list[Path]]]:
    """Yield the rows that name slides. A slide goes by the rows that have most of its folders."""
    by_place = defaultdict(list)
    for path in index.names:
        by_place[path.resolve()].append(path)

    def candidates(written: str) -> Candidates:
        """Look a name up. Its folders may be another machine's, but not another file's here."""
        found = index.candidates(written)
        listed = written.replace("\\", "/")
        places = filter(os.path.exists, (Path(listed), table.parent / listed))
        if found.name.folders and (here := sorted({place.resolve() for place in places})):
            files = [path for place in here for path in by_place[place]]
            return Candidates(found.name, len(found.name.folders), files)
        return found

    rows = [(row, candidates(name)) for row, name in enumerate(names) if name]
    depth_of: dict[Path, int] = {}
    told_apart: set[tuple[str, ...]] = set()
    for row, (name, depth, files) in sorted(rows, key=lambda row: -row[1].depth):
        if depth < len(name.folders) and name.keys[depth] in told_apart:
            continue  # The table's folders are this machine's, so this is another slide.
        free = [path for path in files if depth_of.get(path, depth) == depth]
        if slides := index.best(Candidates(name, depth, free), by_spelling=False):
            depth_of[slides[0]] = depth
            told_apart.update(name.keys[:depth])
            yield row, slides


def parse_mpp(
    values: Sequence[str] | None, paths: Sequence[Path], table_options: TableOptions, say: Say
) -> dict[str, float]:
    """Turn the values of ``--mpp`` into sizes by slide. One typed out overrides a table's."""
    sizes: dict[str, float] = {}
    listed: dict[str, float] = {}
    for value in values or []:
        if value.lower().endswith(_TABLE_SUFFIXES):
            listed |= sizes_in_table(Path(value), paths, table_options, say)
            continue
        slide, _, number = value.rpartition("=")
        try:
            mpp = float(number.replace(",", "."))
        except ValueError:
            raise MoozyError(
                f"--mpp {value} is not a pixel size. Write it as --mpp 0.5, --mpp slide.svs=0.5 "
                "or --mpp sizes.csv."
            ) from None
        key = slide or ANY_UNKNOWN
        if key in sizes:
            raise MoozyError(
                f"--mpp is given twice for {slide or 'unknown sizes'}. Give each slide its own, as "
                "in --mpp slide.svs=0.5."
            )
        sizes[key] = mpp
    return {key: mpp for key, mpp in listed.items() if key not in sizes} | sizes
