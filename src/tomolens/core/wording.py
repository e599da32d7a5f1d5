"""Numbers in messages."""


def several(count: int, noun: str) -> str:
    """Such as "1 scan" or "1,200 scans"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
