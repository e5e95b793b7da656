"""Learning from the words of text columns."""
