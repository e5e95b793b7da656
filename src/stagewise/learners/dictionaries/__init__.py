"""Dictionaries of atoms: columns, wavelets and smooth steps."""
