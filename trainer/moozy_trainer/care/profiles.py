"""Turn each patient's expression into tokens: a gene's number and its value."""

from typing import NamedTuple

import numpy as np

from moozy_trainer.care.config import Molecular
from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Ints
from napari_moozy.tables.expression import Expression
from napari_moozy.tables.wording import Say, listed

_MOST_GENES = 8192  # twice the paper's


class Profile(NamedTuple):
    """A profile lists a patient's genes, by their columns in the table, and their values."""

    genes: Ints
    values: Floats


def profiles_of(table: Expression, training: Ints, settings: Molecular, say: Say) -> list[Profile]:
    """Give each patient's profile: their most abundant proteins, or z-scores of all RNA.

    The z-scores' means and spreads are those of the ``training`` patients.
    """
    values = table.values
    if empty := [table.patients[at] for at in np.flatnonzero(np.isnan(values).all(axis=1))]:
        raise MoozyError(f"{table.path} has no value for {listed(empty)}. Remove them.")
    if settings.log:
        for patient, gene in np.argwhere(values < 0)[:1]:
            raise MoozyError(
                f"{table.path}: {table.genes[gene]} of {table.patients[patient]} is negative. If "
                "the values are logarithms already, add --set molecular.log=false."
            )
        values = np.log1p(values)
    if settings.kind == "protein":  # A blank is a protein that was not found.
        tops = np.argsort(-values, axis=1, kind="stable")[:, : settings.most_abundant]
        found = (top[np.isfinite(row[top])] for top, row in zip(tops, values, strict=True))
        return [Profile(top, row[top]) for top, row in zip(found, values, strict=True)]

    is_whole = np.isfinite(values).all(axis=0)
    genes = np.flatnonzero(is_whole)
    if gapped := [table.genes[gene] for gene in np.flatnonzero(~is_whole)]:
        if not len(genes):
            raise MoozyError(
                f"{table.path} lacks a value in every gene. Remove the emptiest patients."
            )
        blanks = np.isnan(values).sum(axis=1)
        say(
            f"{table.path}: {len(genes):,} genes remain. Left out for a missing value: "
            f"{listed(gapped)}. {table.patients[blanks.argmax()]} lacks most ({blanks.max():,})."
        )
    if len(genes) > _MOST_GENES:
        raise MoozyError(
            f"{table.path} has {len(genes):,} genes, over the limit of {_MOST_GENES:,}. List those "
            "to use in a file, one on each line, and add --set data.genes=FILE."
        )
    known = values[training][:, genes]
    spreads = np.where(known.std(axis=0) > 1e-6, known.std(axis=0), np.inf)
    z_scores = ((values[:, genes] - known.mean(axis=0)) / spreads).astype(np.float32)
    return [Profile(genes, row) for row in z_scores]
