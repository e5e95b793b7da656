"""Text and numbers as a person compares and reads them."""

import unicodedata


def fold(text: str) -> str:
    """What is left of a name or a level when letter case, outer spaces and Unicode form are ignored."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def shortened(text: str, most: int = 40) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


def spell_number(value: float) -> str:
    """Four digits, or all those before the point."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
