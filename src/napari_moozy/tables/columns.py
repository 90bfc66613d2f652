"""Know the usual names of the columns that identify cases, patients and slides."""

import re

# In each list, the first name that a table has is used.
_OTHER_PATIENT_COLUMNS = (
    *("bcr_patient_barcode", "patient_barcode", "case_submitter_id", "cases.submitter_id"),
    *("usubjid", "subject_id", "participant_id", "patient_number", "patient_no", "mrn"),
)
ACCESSION_COLUMNS = (
    *("accession", "accession_number", "accession_no", "accession_id", "case_number", "case_no"),
)
PATIENT_COLUMNS = ("patient", "patient_id", *_OTHER_PATIENT_COLUMNS)
CASE_COLUMNS = (
    *("case_id", "patient", "patient_id", "case", *_OTHER_PATIENT_COLUMNS, "submitter_id"),
    *ACCESSION_COLUMNS,
)
# GDC's own case_id is a UUID. Its slides are named after these.
GDC_BARCODE_COLUMNS = ("case_submitter_id", "cases.submitter_id")
SLIDE_COLUMNS = ("filename", "slide_id", "slide", "wsi", "slide_name")
_NAMED_AS_A_SITE = re.compile(
    r"(tissue|source|study|collection|submitting|originating)*"
    r"(site|cent(er|re)|hospital|institut(e|ion)|clinic|lab(oratory)?|scanner|batch|tss|source)"
    r"(id|code|name|no|number)?"
)


def column_key(name: str) -> str:
    """Give the form that column names match in, without letter case or what parts their words.

    ``Patient.ID`` is ``patient_id``, but ``ER-`` is not ``ER``.
    """
    return re.sub(r"[\s_]+|(?<=\w)[.-]+(?=\w)|\.+$", "", name).casefold()


def is_site_column(name: str) -> bool:
    """Tell a column that is named as one of hospitals, scanners or batches is."""
    return bool(_NAMED_AS_A_SITE.fullmatch(column_key(name)))
