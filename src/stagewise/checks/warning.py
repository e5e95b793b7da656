"""The warning's class, which can be imported without any library."""


class DataWarning(UserWarning):
    """Columns that a model uses are mostly unseen, newly missing or far outside their training range."""
