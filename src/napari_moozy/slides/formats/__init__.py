"""This package holds one reader for each family of slide files.

To add a format, write a function that turns a path into ``contents.Contents``, as ``picture.py``
does, and give it a row in ``opening.FORMATS``. Add the files' ending to
``slide_files.SLIDE_SUFFIXES`` and to ``napari.yaml``, so that folders and dialogs show them.
"""
