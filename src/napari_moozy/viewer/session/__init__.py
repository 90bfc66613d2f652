"""A session holds what is open, and what a user can do with it. It imports no Qt.

Each part is a dataclass, whose ``events`` has a signal for every field. Only the main thread
changes them. ``session.Session`` puts the parts together.
"""
