"""Personal names that no table holds, known only by how they are written. In doubt, a proper noun is somebody's."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from lb_agent.chat.privacy.finder import Found
from lb_agent.knowledge.vocabulary import is_plain
from lb_assets.formats.genes import gene_symbols

_WORD = re.compile(r"(?<![\w#])(?:Ma?c|[OD]['\u2019])?([^\W\d_]{2,})(?!\w)")
_SENTENCE_START = re.compile(r"""(?:^|[.!?:\n|])[\s"'\u201c\u2018\u00ab\u00bf\u00a1(*#>-]*(?:\d+[.)] )?$""")
# After the subject of a sentence, and never after the verb of an order, as "Stratify" is.
_AFTER_SUBJECT = re.compile(
    r"['\u2019]s\b|-[A-Z]|\s*\?| (?:is|was|has|had|does|did|should|looks|seems|shows|died|relapsed|"
    r"progressed|responded|withdrew|gave|got|came)\b| and [A-Z][a-z]"
)
_AFTER_EPONYM = re.compile(
    r"(?:['\u2019]s)? (?:disease|syndrome|lymphoma|sarcoma|tumou?r|score|test|correction|method|distribution|index|"
    r"criteria|tubes?|kits?|et al)\b"
)
_NOT_A_NAME = re.compile(
    r"\w+(?:nib|mab|parib|ciclib|platin|taxel|rubicin|[ns]oma|osis|itis|tions?|omics|ments?|ity|ology)"
    r"|th(?:is|at|ere)|wh(?:at|o|y|ich|ere|en)|how|it|here|(?:some|any|no|every)(?:thing|one|body)|she|he"
)
_GERMAN = re.compile(r"\b(?:das|dem|mit|[Uu]nd|[Ii]st|[Ss]ind|nicht|eine?[nmr]?|[Ww]elche[nrs]?|[Bb]itte|[Ww]ie)\b")
_AFTER_TITLE = re.compile(r"\b(?:Herrn?|Frau|Patient(?:in|en)?) $")


def proper_nouns(text: str) -> Iterator[Found]:
    """Capitalised words that are no terms of the field. German capitalises every noun, so there they need a title."""
    is_german = bool(_GERMAN.search(text))
    for word in filter(_is_proper, _WORD.finditer(text)):
        start, end = word.span()
        before = text[max(start - 20, 0) : start]
        if is_german:
            is_name = bool(_AFTER_TITLE.search(before))
        else:
            has_surname = bool((second := _WORD.match(text, end + 1)) and text[end] == " " and _is_proper(second))
            is_name = not _SENTENCE_START.search(before) or has_surname or bool(_AFTER_SUBJECT.match(text, end))
        if is_name:
            yield Found(start, end, "text", word[0])


def _is_proper(word: re.Match[str]) -> bool:
    return word[1].istitle() and not (_is_term(word[1]) or _AFTER_EPONYM.match(word.string, word.end()))


def _is_term(word: str) -> bool:
    is_gene = len(word) > 3 and word.upper() in gene_symbols()
    return is_gene or is_plain(word) or word.lower() in _terms() or bool(_NOT_A_NAME.fullmatch(word.lower()))


@cache
def _terms() -> frozenset[str]:
    """Methods, makers, diseases, places and days that are written with a capital."""
    return frozenset(files(__package__).joinpath("terms.txt").read_text(encoding="utf-8").split())
