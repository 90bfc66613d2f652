"""Label each patient as mutant or wildtype in some genes, from a MAF file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.tables.columns import column_key
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import Say, counted, listed

if TYPE_CHECKING:
    import pandas as pd

_GENE, _SAMPLE, _EFFECT = "Hugo_Symbol", "Tumor_Sample_Barcode", "Variant_Classification"
_COLUMNS = {column_key(title): title for title in (_GENE, _SAMPLE, _EFFECT)}
# These are the 25 of the MOOZY paper's Appendix B.
_DRIVER_GENES = (
    *("ALK", "APC", "ARID1A", "ATRX", "BAP1", "BRAF", "CDKN2A", "CTNNB1", "EGFR", "ERBB2", "FBXW7"),
    *("IDH1", "IDH2", "KRAS", "MET", "NF1", "PBRM1", "PIK3CA", "PTEN", "RB1", "SETD2", "SMAD4"),
    *("TERT", "TP53", "VHL"),
)
_CHANGING = {
    *("missense_mutation", "nonsense_mutation", "nonstop_mutation", "splice_site"),
    *(
        "frame_shift_del",
        "frame_shift_ins",
        "in_frame_del",
        "in_frame_ins",
        "translation_start_site",
    ),
}
_NOT_CHANGING = {
    *("silent", "intron", "3'utr", "5'utr", "3'flank", "5'flank", "igr", "rna", "lincrna"),
    *("splice_region", "targeted_region", "de_novo_start_inframe", "de_novo_start_outofframe"),
}


def mutation_columns(
    table: Table, path: Path, genes: Sequence[str], say: Say
) -> dict[str, list[str]]:
    """Give a column for each gene, or for each of the paper's that the file has.

    Only a patient who is in the file was sequenced, so the others get no label, not wildtype.
    """
    variants = _read(path)
    if not (naming := table.patient_column or table.case_column):
        raise table.lacking("of patients, which mutations need", "case_column")
    patients = [(name or "").casefold() for name in table.texts(naming)]
    known = set(filter(None, patients))
    owners = {sample: _owner(sample, known) for sample in variants[_SAMPLE].unique()}
    if not (sequenced := set(filter(None, owners.values()))):
        raise MoozyError(
            f"No sample of {path}, such as {listed([*owners][:1])}, begins with a {naming} of "
            f"{table.path}, such as {table.cells(naming)[0]}. Give the files of the same patients."
        )
    say(f"{path} has {len(sequenced):,} of the {len(known):,} patients. Any others get no label.")
    effects = variants[_EFFECT].str.casefold()
    if len(odd := variants[_EFFECT][~effects.isin(_CHANGING | _NOT_CHANGING)]):
        raise MoozyError(
            f"{path}: {_EFFECT} has {counted(odd.value_counts().to_dict())}, of which it is not "
            "known whether they change the protein. Use MAF's own words, or remove those rows."
        )
    symbols = variants[_GENE].str.upper()
    present, mutants = set(symbols), defaultdict(set)
    is_changing = effects.isin(_CHANGING)
    for gene, sample in zip(symbols[is_changing], variants[_SAMPLE][is_changing], strict=True):
        mutants[gene].add(owners[sample])
    if absent := [gene for gene in genes if gene.upper() not in present]:
        raise MoozyError(f"{path} has no variant in {listed(absent)}. Check the gene's symbol.")
    wanted = [gene.upper() for gene in genes] or [it for it in _DRIVER_GENES if it in present]
    if not wanted:
        raise MoozyError(f"{path} has none of the usual driver genes. Name some with --gene.")
    return {
        f"{gene}_mutation": [
            "" if name not in sequenced else "mutant" if name in mutants[gene] else "wildtype"
            for name in patients
        ]
        for gene in wanted
    }


def _read(path: Path) -> "pd.DataFrame":
    import pandas as pd  # It takes half a second, which most tables of tasks need not wait.
    from pandas.io.common import get_handle

    require_file(path)
    try:
        with get_handle(
            path, "r", encoding="utf-8-sig", compression="infer", errors="replace"
        ) as file:
            comments = next(at for at, line in enumerate(file.handle) if not line.startswith("#"))
        variants = pd.read_table(
            path,
            skiprows=comments,
            usecols=lambda title: column_key(title) in _COLUMNS,
            dtype=str,
            na_filter=False,
            encoding_errors="replace",
            index_col=False,
        ).rename(columns=lambda title: _COLUMNS[column_key(title)])
        if sorted(variants) != sorted(_COLUMNS.values()) or variants.empty:
            raise ValueError("a column is missing, or there is no row")
    except (ValueError, OSError, EOFError, StopIteration) as error:
        raise MoozyError(
            f"{path} is not a MAF file ({error}). Give one with tabs between its columns, which "
            f"include {_GENE}, {_SAMPLE} and {_EFFECT}."
        ) from error
    variants = variants.apply(lambda column: column.str.strip())
    return variants[variants[_SAMPLE] != ""]


def _owner(sample: str, patients: set[str]) -> str | None:
    """Find the longest ID that a sample's name is, or begins with before a separator."""
    name = sample.casefold()
    starts = (name[: end.start()] for end in re.finditer(r"[-_. ]|$", name))
    return max((start for start in starts if start in patients), key=len, default=None)
