"""How the names of columns and classes are compared."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, lru_cache

from lb_assets.errors import InputError
from lb_assets.vocabularies import any_of
from lb_assets.wording import listing

MINUS_SIGNS = frozenset("-\u2212\u2013\u2014")
_JOINED_ENDPOINT = re.compile(r"(?<![a-z])(os|[pdre]fs|dss|ttp)(?=event|status|time|cens|months|days)")  # `OSevent`
# Letters that Unicode does not take for a plain one with an accent, and those that are also written as two.
_STROKED = str.maketrans("\u00f8\u0142\u0111\u00f0\u0131", "olddi") | str.maketrans(
    {"\u00e6": "ae", "\u0153": "oe", "\u00fe": "th"}
)
_AS_TWO = str.maketrans(
    {"\u00e4": "ae", "\u00f6": "oe", "\u00fc": "ue", "\u00f8": "oe", "\u00e5": "aa", "\u0111": "dj"}
)


def unaccented(text: str) -> str:
    """Without case or accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold().translate(_STROKED)


def spellings(name: str) -> set[str]:
    """The `unaccented` forms that one name can take: `muller` and `mueller`, for either of Müller and Mueller."""
    plain = unaccented(name)
    contracted = re.sub(r"(?<=[aou])e|(?<=a)a", "", plain)
    as_two = unaccented(unicodedata.normalize("NFC", name).casefold().translate(_AS_TWO))
    return {plain, as_two, contracted if len(contracted) > 3 else plain}


@lru_cache(1 << 16)
def squash(text: str) -> str:
    """Letters and digits only, in lower case."""
    return re.sub(r"[\W_]", "", text.casefold())


@lru_cache(1 << 16)
def words(text: str) -> str:
    """Lower-case words with single spaces, without units in brackets: `age at collection` for `Age.at.Collection`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=.)[(\[].*?[)\]]", " ", text))
    return " ".join(re.findall(r"[^\W_]+", _JOINED_ENDPOINT.sub(r"\1 ", spaced.casefold())))


def has_word(kind: str, name: str) -> bool:
    """Whether a column's name has a word of one list of `columns.toml`. Only a unit counts in brackets."""
    text = re.sub(r"[(\[]", " ", name) if kind in ("measured", "unit") else name
    return bool(_word_pattern(kind).search(words(text)))


def is_word(kind: str, name: str) -> bool:
    """Whether the whole name is in that list."""
    return bool(_word_pattern(kind).fullmatch(words(name)))


@cache
def _word_pattern(kind: str) -> re.Pattern[str]:
    return re.compile(rf"\b{any_of('columns', kind)}\b")


@cache
def design_words(kind: str) -> re.Pattern[str]:
    """One list of `design.toml`, to be matched with `words`."""
    return re.compile(any_of("design", kind))


def find_name(wanted: str, names: Sequence[str], option: str, what: str) -> str:
    """The one of `names` that the user means, whatever its case or punctuation."""
    for same in (str, str.casefold, squash):
        if len(found := [name for name in names if same(name) == same(wanted)]) == 1:
            return found[0]
    near = get_close_matches(wanted, names) or names
    raise InputError(f"{option} {wanted!r} is not a {what}. Did you mean one of: {listing(near, 12)}?")


def find_names(wanted: Sequence[str], names: Sequence[str], option: str, what: str) -> list[str]:
    """An option is split at commas, so neighbours are joined again where a name itself has one."""
    known, found, start = set(map(squash, names)), [], 0
    while start < len(wanted):
        ends = (end for end in range(len(wanted), start, -1) if squash("".join(wanted[start:end])) in known)
        end = next(ends, start + 1)
        found.append(find_name(", ".join(wanted[start:end]), names, option, what))
        start = end
    return found
