from dataclasses import replace

import pytest
from planted_classes import STROMA, TUMOR, centre, write_planted
from support import SMALL

from napari_moozy import analyze_case
from napari_moozy.store.reviews.review import Review
from napari_moozy.tissue_classes.marks import new_example


@pytest.fixture
def case(tmp_path):
    """Forty patches of tumour and eighty of stroma, saved in ``tmp_path / "case"``."""
    result = analyze_case(write_planted(tmp_path / "a.h5"), SMALL)
    result.save(tmp_path / "case")
    return result


@pytest.fixture
def marked():
    def with_marks(result, *others, usual=True):
        marks = [("Tumor", centre(*at)) for at in TUMOR] + [
            ("Stroma", centre(*at)) for at in STROMA
        ]
        slide = result.slides[0].source.fingerprint
        examples = tuple(new_example(slide, *mark) for mark in (*(marks * usual), *others))
        return replace(result, review=Review(examples=examples))

    return with_marks
