"""Losses for the time to an event."""
