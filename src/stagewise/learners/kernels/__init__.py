"""Kernel smoothers, landmark features and bandwidths."""
