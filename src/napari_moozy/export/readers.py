"""Word who recorded something, and when, for whatever is handed on."""

UNNAMED = "Unnamed reader"
