"""Make every disk answer as shared ones do, in this process or in a new one."""

import errno
import os
import sys
from pathlib import Path

# What flock and fsync fail with.
SHARED_DISKS = {
    "Lustre": (errno.ENOSYS, errno.EINVAL),
    "NFS": (errno.ENOLCK, errno.EINVAL),
    "SMB": (errno.EOPNOTSUPP, errno.ENOTSUP),
}


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def on_disk(name, patch=setattr):
    of_flock, of_fsync = SHARED_DISKS[name]
    patch(os, "fsync", failing(of_fsync))
    if sys.platform != "win32":
        import fcntl

        patch(fcntl, "flock", failing(of_flock))


def environment_on(disk, folder, more=""):
    """For a process, and those that it starts. ``more`` is code that each runs first."""
    folder.mkdir(exist_ok=True)
    code = f"import disk_mocks\ndisk_mocks.on_disk({disk!r})\n{more}"
    (folder / "sitecustomize.py").write_text(code)
    paths = [str(folder), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
