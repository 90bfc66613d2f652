"""Slow work runs here, in threads and in a worker process, so that the window never waits."""
