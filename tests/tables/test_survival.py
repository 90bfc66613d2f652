from pathlib import Path

import pytest

from napari_moozy import MoozyError
from napari_moozy.tables.survival import read_outcomes, survival_columns, usual_survival_columns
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
        ("Status (dead=0, alive=1)", "0", "1"),
        ("Relapse (1=yes, 2=no)", "1", "2"),
        ("Recurrence (0=yes/1=no)", "0", "1"),
        ("Alive (0=yes, 1=no)", "1", "0"),
        ("Dead (yes/no)", "yes", "no"),
        ("Event (1=yes 2=no)", "1", "2"),
        ("Event (1 death 2 censored)", "1", "2"),
        ("OS censor (1=death)", "1", "0"),
        ("OS at 2 years", "1", "0"),
        ("lebt", "0", "1"),
        ("not_censored", "1", "0"),
        ("Status (1=dead of cancer, 2=still alive)", "1", "2"),
        ("death (censored=0)", "1", "0"),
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
        ("disease_free_status", "011"),
        ("no_recurrence", "011"),
        ("recurrence", "122"),
        ("death_censored_graft_loss", "100"),
        ("Status (0=verstorben, 1=lebt)", "011"),
        ("status", ["0:Dead of cancer", *["1:Alive with disease"] * 2]),
        ("status", ["tot", "lebt", "lebt"]),
    ],
)
def test_an_unclear_column_is_refused_until_its_event_is_named(column, values):
    with pytest.raises(MoozyError, match=r"do not show which is the event.*=VALUE"):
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


@pytest.mark.parametrize("named", ["", "=0"])
def test_an_unknown_outcome_is_neither_event_nor_censored(named):
    events, said = events_of("Status (0=dead, 1=alive)", ["0", "Unknown", "1"], named)
    assert events == [True, None, False]
    assert "Unknown (1) as no outcome" in said


@pytest.mark.parametrize("event", ["vital_status.demographic", "OS"])
def test_the_dead_get_their_time_of_death_whichever_time_is_named(event):
    header = [event, "days_to_death.demographic", "days_to_last_follow_up.diagnoses"]
    table = Table(Path("t.csv"), header, [["Dead", "500", "10"], ["Alive", "", "70"]], [2, 3])
    for time in header[1:]:
        outcomes, _ = read_outcomes(table, survival_columns(table, time, event), print)
        assert outcomes == [(500, True), (70, False)]


def test_cbioportals_long_names_are_a_pair():
    header = ["Overall Survival (Months)", "Overall Survival Status"]
    (pair,) = usual_survival_columns(Table(Path("t.csv"), header, [], []))
    assert pair.names == header


def test_an_error_cell_is_no_outcome():
    events, said = events_of("event", ["1", "#VALUE!", "0"])
    assert events == [True, None, False]
    assert "#VALUE! (1) as no value" in said
