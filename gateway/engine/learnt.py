"""What the maskers of an exchange's two sides share."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Learnt:
    """What whole-text scorers have flagged in an exchange, on either side."""

    values: dict[str, str] = field(default_factory=dict)
    """Each with its category."""
    blind: bool = False
    """A scorer that redacts has failed, so there is no telling what it would have found."""
