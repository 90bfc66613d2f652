"""Teach tissue classes on the open case: its marks, its class map, and its classifier's file."""
