"""What a user can say about a file that does not explain itself."""

from dataclasses import dataclass

SPACES = " "
"""As a separator, any run of spaces and tabs."""
UTF8 = "utf-8-sig"
"""UTF-8, with or without a byte-order mark."""


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None leaves the matter to the file."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    skip_rows: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or not self.separator.isascii()):
            raise ValueError(
                f"--separator takes one character, or the word tab or space, not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes . or , and not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order takes dmy or mdy, not {self.date_order!r}.")
        try:
            "".encode(self.encoding or UTF8)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known encoding.") from None
