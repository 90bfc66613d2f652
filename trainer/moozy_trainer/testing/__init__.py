"""A finished run's own heads are scored on the patients that it held out for testing."""
