import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy.cohort.patient_groups import connected_groups, hold_out


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 60), st.integers(0, 3)), min_size=1))
def test_no_link_crosses_the_split_and_every_class_is_trained(samples):
    links = [[("patient", patient), ("slide", slide)] for patient, slide, _ in samples]
    held = hold_out(connected_groups(links), [[label] for *_, label in samples], 0.3, seed=0)
    kept = [index for index in range(len(samples)) if index not in held]
    assert not {it for i in held for it in links[i]} & {it for i in kept for it in links[i]}
    assert {samples[i][2] for i in kept} == {label for *_, label in samples}


def test_the_hold_out_is_stratified_without_favouring_many_labels():
    random = np.random.default_rng(0)
    strata = [
        [
            ("main", n % 10 == 0),
            *((task, n % 2) for task in random.choice(30, n % 13, replace=False)),
        ]
        for n in range(2000)
    ]
    held = hold_out([[n] for n in range(2000)], strata, 0.05, seed=0)
    assert len(held) == 100
    assert 5 <= sum(n % 10 == 0 for n in held) <= 15
    assert abs(np.mean([len(strata[n]) for n in held]) - np.mean(list(map(len, strata)))) < 0.7
