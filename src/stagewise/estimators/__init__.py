"""The public classes, one family a file."""
