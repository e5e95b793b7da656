"""Losses: each owns its link, derivatives, starting value and valid targets."""
