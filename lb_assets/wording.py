"""Small helpers for sentences."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

Style = str | Callable[[float], str]  # a Python format, or a function


def listing(items: Iterable[object], limit: int = 6) -> str:
    """ "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def percent(share: float) -> str:
    """To two digits, and never with an exponent: 0.0051%."""
    return f"{Decimal(f'{100 * share:.2g}'):f}%"


def three_digits(number: float) -> str:
    """0.0812, 146 and 1,790; with an exponent only from ten million."""
    return f"{number:.2e}".replace("e+0", "e").replace("e+", "e") if number >= 1e7 else f"{Decimal(f'{number:.3g}'):,f}"


def interval(value: float, low: float, high: float, style: Style) -> str:
    """ "0.91 (0.85 to 0.95)"."""
    return "{} ({} to {})".format(
        *(style(own) if callable(style) else format(own, style) for own in (value, low, high))
    )


def estimate(row: Mapping[str, Any], name: str, style: Style) -> str:
    """The `interval` of a row's cells NAME, NAME_low and NAME_high."""
    return interval(row[name], row[f"{name}_low"], row[f"{name}_high"], style)


def share_of(row: Mapping[str, Any], name: str, total: int, places: int = 1) -> str:
    """The `estimate` of a share of `total` people, with its count: "75.0% (55.1% to 88.0%), 18 of 24"."""
    return f"{estimate(row, name, f'.{places}%')}, {round(row[name] * total):,} of {total:,}"


def p_value(p: float) -> str:
    return f"{p:.2g}" if p >= 0.001 else f"{max(p, 1e-300):.0e}".replace("e-0", "e-")


def region_title(region: str) -> str:
    """`chr1:5-10 Mb` for `chr1:5000000-10000000`. A region off the grid of 100 kb stays as it is."""
    contig, _, span = region.rpartition(":")
    start, end = map(int, span.split("-"))
    return region if start % 100_000 or end % 100_000 else f"{contig}:{start / 1e6:g}-{end / 1e6:g} Mb"


def in_sentence(title: str) -> str:
    """A title inside a sentence: "genomic DNA" for "Genomic DNA". One that starts with an abbreviation stays."""
    return title if title[1:2].isupper() else title[:1].lower() + title[1:]
