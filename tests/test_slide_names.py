"""One table of written names, through each of the four places that take one."""

import unicodedata
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moozy_trainer.data.corpus import FeatureFile
from moozy_trainer.data.tasks.matching import SlideFinder
from napari_moozy import MoozyError, slide_names
from napari_moozy.options import USUAL_TABLE
from napari_moozy.slide_names import distinct_names, path_named
from napari_moozy.tables.cases import list_cases
from napari_moozy.tables.mpp import MppChoices, sizes_in_table
from napari_moozy.tables.read import read_case_table

ROOT = Path("/study").absolute()
AMBIGUOUS, NONE = "ambiguous", "none"
DECOMPOSED = unicodedata.normalize("NFD", "Müller.svs")


def write_table(folder, names):
    rows = [f"p{row},{name},{row + 1}e-5" for row, name in enumerate(names)]
    (folder / "table.csv").write_text("\n".join(["patient,wsi,mpp", *rows]), encoding="utf-8")
    return folder / "table.csv"


def by_option(names, paths, folder):
    return list(MppChoices(dict.fromkeys(names, 1), paths).by_path)


def by_mpp_table(names, paths, folder):
    sizes = sizes_in_table(write_table(folder, names), paths, USUAL_TABLE, print)
    return [Path(path) for path in sorted(sizes, key=sizes.get)]


def by_cohort_table(names, paths, folder):
    table = read_case_table(write_table(folder, names), USUAL_TABLE, print)
    return list_cases(table, ROOT, paths, print).file_of_row


def by_task(names, paths, folder):
    finder = SlideFinder([FeatureFile(path, 1, 224, 20, None, 0) for path in paths])
    return [file.path for name in names for file in finder.find(name, "dataset", "row 2")]


@pytest.fixture(params=[by_option, by_mpp_table, by_cohort_table, by_task])
def caller(request):
    return request.param


def outcome(caller, written, files, folder):
    try:
        found = caller([written], [ROOT / file for file in files], folder)
    except MoozyError as error:
        if "could be" in str(error) or "Several slides" in str(error):
            return AMBIGUOUS
        if any(words in str(error).lower() for words in ("not one of the", "none of the")):
            return NONE
        raise
    return found[0].relative_to(ROOT).as_posix() if found else NONE


@pytest.mark.parametrize(
    ("written", "files", "expected"),
    [
        ("a", ["a.svs", "b.svs"], "a.svs"),
        ("a.svs", ["a.svs", "a.tif"], "a.svs"),
        ("a", ["a.svs", "a.tif"], AMBIGUOUS),
        ("7", ["007.svs"], NONE),
        ("A.SVS", ["a.svs"], "a.svs"),
        ("A", ["a.svs", "A.svs"], "A.svs"),
        ("ab", ["Ab.svs", "aB.svs"], AMBIGUOUS),
        ("müller", [DECOMPOSED], DECOMPOSED),
        (DECOMPOSED, ["Müller.svs"], "Müller.svs"),
        ("B", ["B.ome.tif"], "B.ome.tif"),
        ("B.ome", ["B.ome.tif", "B.tif"], "B.ome.tif"),
        ("B.tif", ["B.ome.tif", "B.tif"], "B.tif"),
        ("B", ["B.ome.zarr"], "B.ome.zarr"),
        ("S1.2", ["S1.2.svs", "S1.svs"], "S1.2.svs"),
        ("S1.2", ["S1.svs"], NONE),
        ("S1.HE", ["S1.svs"], NONE),
        ("S1", ["S1.2.svs"], NONE),
        ("1.2.840", ["1.2.840"], "1.2.840"),
        ("a.svs", ["a.svs.tif"], "a.svs.tif"),
        ("x:1", ["x:1.svs", "1.svs"], "x:1.svs"),
        ("p2/HE.svs", ["p1/HE.svs", "p2/HE.svs"], "p2/HE.svs"),
        ("y/scan/HE", ["x/scan/HE.svs", "y/scan/HE.svs"], "y/scan/HE.svs"),
        ("P/HE", ["p/HE.svs", "P/HE.svs"], "P/HE.svs"),
        ("HE.svs", ["p1/HE.svs", "p2/HE.svs"], AMBIGUOUS),
        ("a", ["a.jpg", "a.svs"], "a.svs"),
        ("B", ["B.png", "B.ome.tif"], "B.ome.tif"),
        ("a.jpg", ["a.jpg", "a.svs"], "a.jpg"),
        ("a", ["a.jpg"], "a.jpg"),
        ("a.svs", ["a.jpg"], NONE),
    ],
)
def test_every_caller_reads_a_name_alike(caller, tmp_path, written, files, expected):
    assert outcome(caller, written, files, tmp_path) == expected
    assert outcome(caller, written, files[::-1], tmp_path) == expected


@pytest.mark.parametrize(
    ("written", "files", "expected"),
    [
        (r"D:\scans\P2\HE", ["p1/HE.svs", "p2/HE.svs"], "p2/HE.svs"),
        ("/far/away/a.svs", ["a.svs"], "a.svs"),
        ("p2/HE.svs", ["p1/HE.svs"], "p1/HE.svs"),
        ("p3/HE.svs", ["p1/HE.svs", "p2/HE.svs"], AMBIGUOUS),
    ],
)
def test_only_a_table_may_hold_another_machines_folders(tmp_path, written, files, expected):
    for caller in (by_mpp_table, by_cohort_table, by_task):
        assert outcome(caller, written, files, tmp_path) == expected
    assert outcome(by_option, written, files, tmp_path) == NONE


@pytest.mark.parametrize("rival", ["p2/he.svs", "p2/HE.ome.tif"])
def test_spelling_does_not_give_one_patient_anothers_pixel_size(tmp_path, rival):
    assert outcome(by_mpp_table, "HE", ["p1/HE.svs", rival], tmp_path) == AMBIGUOUS


@pytest.mark.parametrize("written", ["a.svs", "a.ome.tif", "a.czi", "a.pt"])
def test_a_converted_slide_keeps_its_labels_but_not_its_pixel_size(tmp_path, written):
    for caller in (by_cohort_table, by_task):
        assert outcome(caller, written, ["a.h5"], tmp_path) == "a.h5"
    for caller in (by_option, by_mpp_table):
        assert outcome(caller, written, ["a.ndpi"], tmp_path) == NONE


def test_a_task_prefers_features_that_keep_the_slides_extension(tmp_path):
    assert outcome(by_task, "a.svs", ["a.h5", "a.svs.h5"], tmp_path) == "a.svs.h5"
    assert outcome(by_cohort_table, "a.svs", ["a.h5", "a.svs.h5"], tmp_path) == "a.h5"


def test_a_tasks_folder_holds_every_magnification():
    sides = {"lung/a.h5": 448, "lung/40x/a.h5": 224, "breast/a.h5": 448}
    files = [FeatureFile(ROOT / name, 1, side, None, None, 0) for name, side in sides.items()]
    for slide, dataset in (("lung/a.svs", "breast"), ("a", "lung"), ("A", "Lung")):
        assert SlideFinder(files).find(slide, dataset, "") == tuple(files[:2])


def test_a_path_that_is_here_means_only_that_file(tmp_path):
    ours, other = (tmp_path / name / "HE.svs" for name in ("p1", "p2"))
    for path in (ours, other):
        path.parent.mkdir()
        path.write_text("pixels")
    (tmp_path / "link").symlink_to(ours.parent)
    for caller in (by_option, by_mpp_table):
        assert caller([str(tmp_path / "link/HE.svs")], [other, ours], tmp_path) == [ours]
        with pytest.raises(MoozyError, match="one of the"):
            caller([str(other)], [ours], tmp_path)


def test_an_option_takes_the_name_that_results_show():
    assert path_named("a", [Path("a.odd"), Path("b.svs")], "mpp") == Path("a.odd")
    for rival in ("y/a.odd", "y/a"):
        with pytest.raises(MoozyError, match="Several slides") as error:
            path_named("a", [Path(rival), Path("x/a.svs")], "region")
        assert error.value.settings == ("region",)


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (["HE", "p1/HE"], {"p1": 2, "p2": 1}),
        (["p1/HE", "p3/HE"], {"p1": 1}),
        (["elsewhere/p1/HE", "study/p1/HE", "elsewhere/p2/HE"], {"p1": 2, "p2": 3}),
    ],
)
def test_a_slide_takes_the_size_of_its_closest_row(tmp_path, names, rows):
    paths = [ROOT / "p1/HE.svs", ROOT / "p2/HE.svs"]
    sizes = sizes_in_table(write_table(tmp_path, names), paths, USUAL_TABLE, print)
    assert {Path(path).parent.name: round(mpp * 1e5) for path, mpp in sizes.items()} == rows


FILES = st.tuples(
    st.sampled_from(["p1", "p2", "x/scan", "y/scan"]),
    st.sampled_from(["a", "a.1", "a.2", "007", "7", "Müller", "b c"]),
    st.sampled_from([".svs", ".tif", ".ome.tif", ".ndpi"]),
)


@settings(max_examples=150)
@given(st.lists(FILES, min_size=1, max_size=8, unique_by=lambda file: file[:2]), st.data())
def test_any_spelling_finds_its_file_or_is_refused_for_a_true_twin(files, data):
    folder, stem, ending = data.draw(st.sampled_from(files))
    slash = data.draw(st.sampled_from([None, "/", "\\"]))
    written = stem + data.draw(st.sampled_from(["", ending]))
    if slash:
        written = f"Z:/{folder}/{written}".replace("/", slash)
    decompose = partial(unicodedata.normalize, "NFD")
    written = data.draw(st.sampled_from([str, str.upper, str.lower, decompose]))(written)
    has_twin = sum(file[1] == stem for file in files) > 1
    paths = ["{}/{}{}".format(*file) for file in files]
    with TemporaryDirectory() as scratch:
        callers = [by_mpp_table, by_cohort_table, by_task] + ([] if slash else [by_option])
        found = {outcome(caller, written, paths, Path(scratch)) for caller in callers}
    if slash or not has_twin:
        assert found == {f"{folder}/{stem}{ending}"}
    else:
        assert len(found - {AMBIGUOUS}) <= 1
        assert all(Path(path).name.startswith(stem + ".") for path in found - {AMBIGUOUS})


@pytest.mark.parametrize("layout", ["s{}.svs", "p{}/HE.svs", "p{}/scan/HE.svs"])
def test_each_name_is_compared_with_few_files(caller, tmp_path, monkeypatch, layout):
    comparisons, fit = [], slide_names.SlideIndex._fit
    monkeypatch.setattr(
        slide_names.SlideIndex, "_fit", lambda *given: comparisons.append(1) or fit(*given)
    )
    names = [layout.format(number) for number in range(500)]
    paths = [ROOT / name for name in names]
    assert caller(names, paths, tmp_path) == paths
    assert len(comparisons) <= 2 * len(names)


@given(st.lists(st.sampled_from(["a", "A", "a-2", "a-3", "b"]), min_size=1, max_size=8))
def test_names_are_distinct_and_keep_stems_that_already_are(stems):
    names = distinct_names(Path(f"{stem}.svs") for stem in stems)
    lowered = [stem.lower() for stem in stems]
    assert len({name.lower() for name in names}) == len(stems)
    for stem, name in zip(stems, names, strict=True):
        assert name == stem or lowered.count(stem.lower()) > 1
