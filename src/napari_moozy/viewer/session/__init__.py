"""A session holds what is open and what a user can do with it. It imports no Qt."""
