"""What an assay or a section of the report says on the first screen: its conclusions, and the reasons to doubt them."""

from dataclasses import dataclass
from enum import IntEnum


class Gravity(IntEnum):
    """The gravest comes first."""

    FATAL = 0  # the data cannot show what the conclusion says
    GRAVE = 1  # the conclusion may well be wrong
    NOTABLE = 2  # it is weaker or narrower than it sounds
    USUAL = 3  # true of any such study


@dataclass(frozen=True)
class Conclusion:
    """A sentence or two that stand alone, with their counts. The first of `figures` that was drawn shows it.

    One that `parts_groups` tells cases from controls, and so goes ahead of a comparison that found no difference.
    """

    text: str
    figures: tuple[str, ...] = ()
    parts_groups: bool = False


@dataclass(frozen=True)
class Doubt:
    """A reason not to believe the conclusions that it comes with."""

    text: str
    gravity: Gravity = Gravity.NOTABLE


Statement = Conclusion | Doubt
