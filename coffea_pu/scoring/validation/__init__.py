"""Scores without truth, from one row an event."""
