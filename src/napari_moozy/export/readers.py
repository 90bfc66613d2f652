"""These words name a reader, a time and the scores, in reports and in the table of reviews."""

from datetime import datetime

UNNAMED = "Unnamed reader"
SCORE_SCALES = (
    "Shift runs from 1 (cancer-focused) through 3 (balanced) to 5 (non-cancer-focused). Gap runs "
    "from 1 (rare) to 3 (frequent gaps in diagnostically relevant tissue)."
)


def worded_time(iso_time: str) -> str:
    """Give a stored time to the minute, as the reader's own clock showed it."""
    try:
        time = datetime.fromisoformat(iso_time)
    except ValueError:
        return iso_time
    return f"{time:%Y-%m-%d %H:%M} {time.tzname() or ''}".strip()
