"""Tell what systems and killed writers leave in a folder from what a user keeps there."""

import os
import re
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

ABANDONED_AFTER_S = 3600
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part")
_OF_SYSTEMS = re.compile(
    r"""
    \._.* | \.DS_Store | \.localized | Icon\r | \.AppleDouble | __MACOSX  # macOS
    | \.Spotlight-V100 | \.Trashes | \.fseventsd | \.TemporaryItems
    | (eh)?thumbs\.db | desktop\.ini | \$RECYCLE\.BIN | System\ Volume\ Information  # Windows
    | lost\+found | \.directory | \.Trash-\d+  # Linux
    | \.nfs[0-9a-f.]+ | \.smbdelete.+ | \.fuse_hidden.+ | \.snapshot | @eaDir  # file servers
    """,
    re.IGNORECASE | re.VERBOSE,
)


def new_draft(folder: Path, key: uuid.UUID | None = None) -> Path:
    """Give an unused name in a folder, for a file or a folder that is still being written."""
    return folder / f".{(key or uuid.uuid4()).hex}.part"


def is_litter(name: str) -> bool:
    """Tell whether a name is a draft's, or one that a file manager or a file server made."""
    return bool(_DRAFT.fullmatch(name) or _OF_SYSTEMS.fullmatch(name))


def remove_drafts(folder: Path, is_sole_writer: bool = False) -> None:
    """Remove the drafts that killed writers left in a folder.

    A recent one may still be in use. That is never so for the files of a sole writer, but a draft
    folder may be that of a program which is waiting for the lock.
    """
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if _DRAFT.fullmatch(entry.name)):
            with suppress(OSError):  # Windows keeps an open file, until a later try.
                is_old = time.time() - entry.stat().st_mtime > ABANDONED_AFTER_S
                if entry.is_file() and (is_old or is_sole_writer):
                    Path(entry).unlink()
                elif is_old:
                    shutil.rmtree(entry)
