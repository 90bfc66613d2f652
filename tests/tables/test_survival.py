from pathlib import Path

import pytest

from napari_moozy import MoozyError
from napari_moozy.tables.survival import read_outcomes, survival_columns
from napari_moozy.tables.table import Table


def events_of(column, values, named="", times=(5, 6, 7)):
    rows = [[str(time), value] for time, value in zip(times, values, strict=True)]
    table, said = Table(Path("t.csv"), ["days", column], rows, [2, 3, 4]), []
    outcomes, _ = read_outcomes(table, survival_columns(table, "days", column + named), said.append)
    return [outcome and outcome.event for outcome in outcomes], " ".join(said)


@pytest.mark.parametrize(
    ("column", "event", "censored"),
    [
        *((name, "1", "0") for name in ("event", "OS", "status", "dead", "uncensored")),
        *((name, "0", "1") for name in ("CNSR", "os_censorship", "Censored", "is_alive")),
        ("CNSR", "0", "2"),
        ("status", "2", "1"),
        ("event", "TRUE", "FALSE"),
        ("event", "1.0", "0.0"),
        ("alive", "No", "Yes"),
        ("alive", "Dead", "Alive"),
        ("censor", "deceased", "living"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("PFS_STATUS", "1:PROGRESSION", "0:CENSORED"),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("DFS_STATUS", "Recurred/Progressed", "DiseaseFree"),
        ("Status (1=dead, 2=alive)", "1", "2"),
        ("Status (0=dead, 1=alive)", "0", "1"),
    ],
)
def test_a_known_convention_is_read_and_said(column, event, censored):
    events, said = events_of(column, [event, censored, censored])
    assert events == [True, False, False]
    assert f"{event} is the event and {censored} is censored: events (1), censored (2)" in said


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("status", "012"),
        ("dead", "122"),
        ("cens", "100"),
        ("dead_or_alive", "100"),
        ("disease_free", "100"),
        ("status", ["tot", "lebt", "lebt"]),
    ],
)
def test_an_unclear_column_is_refused_until_its_event_is_named(column, values):
    with pytest.raises(MoozyError, match=f"do not show which is the event.*{column}="):
        events_of(column, values)
    assert events_of(column, values, f"={values[0]}")[0] == [True, False, False]


def test_named_values_overrule_the_convention_and_must_occur():
    assert events_of("CNSR", "012", "=1,2")[0] == [False, True, True]
    with pytest.raises(MoozyError, match="status is never 3"):
        events_of("status", "012", "=3")


def test_a_task_with_nobody_censored_is_questioned():
    assert "no patient is censored" in events_of("event", "111")[1]


def test_it_is_refused_if_all_the_living_lack_a_time():
    with pytest.raises(MoozyError, match="days is blank for all 2 living"):
        events_of("event", "100", times=(5, "", "NA"))


def test_an_error_cell_is_no_outcome():
    events, said = events_of("event", ["1", "#VALUE!", "0"])
    assert events == [True, None, False]
    assert "#VALUE! (1) as no value" in said
