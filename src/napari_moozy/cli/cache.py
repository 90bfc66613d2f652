"""``napari-moozy cache`` says what the cache holds, prunes it, and sets its limit."""

from typing import Annotated

from typer import Option


def cache(
    prune: Annotated[
        float | None,
        Option(metavar="GB", help="Cut it down to this size, once. 0 empties it."),
    ] = None,
    limit: Annotated[
        float | None,
        Option(metavar="GB", help="Keep it to this size from now on, in the viewer too."),
    ] = None,
) -> None:
    """Show the size of the cache, or prune it. What was used least lately goes first.

    Located weights, the samples and the list of training runs are always kept.
    """
    from napari_moozy.store.files import cache_limit
    from napari_moozy.store.files.pruning import KINDS, entries_in
    from napari_moozy.store.files.user_folders import cache_folder

    for setting, gigabytes in (("prune", prune), ("limit", limit)):
        cache_limit.require_size(gigabytes or 0, setting)
    folder = cache_folder().absolute()
    entries = list(entries_in(folder))
    if limit is not None:
        cache_limit.set_limit_gb(limit)
    if sizes := [size for size in (prune, limit) if size is not None]:
        cache_limit.prune_cache(min(sizes))
        before = sum(entry.size_bytes for entry in entries)
        entries = list(entries_in(folder))
        print(f"Removed {_size(max(0, before - sum(entry.size_bytes for entry in entries)))}.")
    print(f"The cache is in {folder}.")
    for kind in KINDS:
        held = sum(entry.size_bytes for entry in entries if entry.kind == kind)
        print(f"  {kind:16}{_size(held):>10}")
    total = _size(sum(entry.size_bytes for entry in entries))
    print(f"  {'In all':16}{total:>10}, of at most {cache_limit.limit_gb():,g} GB")


def _size(size_bytes: int) -> str:
    from rich.filesize import decimal

    return decimal(size_bytes)
