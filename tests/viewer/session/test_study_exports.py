import pytest

from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.store.reviews.review import Conclusion, Review
from napari_moozy.store.reviews.study import Blinds

TABLE = EXPORT_FORMATS["csv"]


@pytest.mark.parametrize("blinds", [Blinds(model=True), Blinds(heatmap=True)])
def test_nothing_is_exported_while_a_study_hides_something(session, opened, tmp_path, blinds):
    opened()
    context = session.exports.context(neutral=False)
    session.case.study = session.case.blinds = blinds
    assert "reader study hides" in session.exports.obstacle(TABLE)
    session.exports.write(context, TABLE, tmp_path / "p.csv")
    assert session.status.message.is_error


def test_in_a_study_a_reader_exports_only_their_own_record(session, opened):
    opened()
    case = session.case
    case.review = Review(
        conclusions=tuple(Conclusion(name, "Benign") for name in ("", "Ann", "Bo"))
    )
    case.reader = "Ann"
    assert session.exports.context(neutral=False).result.review.readers == ["", "Ann", "Bo"]
    case.study = Blinds()
    assert session.exports.obstacle(TABLE) is None
    assert session.exports.context(neutral=False).result.review.readers == ["Ann"]
