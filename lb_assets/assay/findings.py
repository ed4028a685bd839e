"""Findings and follow-ups: the kinds that can be declared, and the records of each one that is found or asked.

A `Finding` is a kind of thing that the results can show, and a `ResultSignal` one case of it. It may raise a
`Question`, which the `FollowUp` of that kind answers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel

from lb_assets.assay.code import Code
from lb_assets.formats.files import digest
from lb_assets.wording import counted, listing

if TYPE_CHECKING:
    import polars as pl

    from lb_assets.cohort.data import Cohort
    from lb_assets.cohort.follow_ups.answer import Answer

MAX_FEATURES_NAMED = 1000
EXPLORATORY = "It reuses the data that raised the question, so it can weaken the finding but never confirm it."


class ResultSignal(BaseModel):
    """`key` is the same from run to run for the same subject. `strength` runs from 0 to 1."""

    kind: str
    key: str
    text: str
    source: str
    samples: list[str] = []
    features: list[str] = []
    columns: list[str] = []
    matrix: str | None = None
    strength: float = 0.5
    details: dict[str, Any] = {}


class Question(BaseModel):
    """`kind` names the follow-up that answers it, which is given the `parameters` as keywords."""

    kind: str
    subject: str
    text: str
    parameters: dict[str, Any]


class AnswerQuestion(Protocol):
    def __call__(self, cohort: "Cohort", /, *args: Any, **parameters: Any) -> "Answer":
        """Answer from the measured cohort, or raise `Unanswerable`."""


@dataclass(frozen=True)
class GenomeFigure:
    """Figures of a `quantity` along the genome, and the matrix that holds it. A `*` in both names is the same text."""

    quantity: str
    figure: str
    matrix: str

    def matrix_of(self, figure: str) -> str | None:
        """None if that figure is not one of these."""
        before, _, after = self.figure.partition("*")
        own = figure.removeprefix(before).removesuffix(after)
        return self.matrix.replace("*", own) if fnmatchcase(figure, self.figure) else None


@dataclass(frozen=True)
class FollowUp:
    """A kind of question, and what its answer must deliver: every table of `required_outputs`, with rows.

    Higher priorities run first. One with a `sample_question`, in which `{}` stands for the samples, is given `samples`,
    and users and models may request it. One with `genome_figures` answers a region that is selected in them.
    """

    kind: str
    answer: Code[AnswerQuestion]
    _: KW_ONLY
    task_sequence: tuple[str, ...]
    required_outputs: tuple[str, ...]
    verification_standard: str
    priority: float = 0.6
    sample_question: str = ""
    genome_figures: tuple[GenomeFigure, ...] = ()
    qc_checks: tuple[str, ...] = ("The evidence is current.", "Each person counts once.")
    limits: tuple[str, ...] = (EXPLORATORY,)

    def question(self, text: str, subject: str = "cohort", **parameters: Any) -> Question:
        return Question(kind=self.kind, subject=subject, text=text, parameters=parameters)

    def about(self, samples: Sequence[str]) -> Question:
        """Its `sample_question`, which is one question in whatever order the samples come."""
        samples = sorted(samples)
        subject = f"{counted(len(samples), 'sample')} ({digest(samples)[:8]})"
        return self.question(self.sample_question.format(listing(samples, 3)), subject, samples=samples)

    def breaches(self, rows: dict[str, int]) -> list[str]:
        """What an answer with tables of these sizes fails to deliver."""
        return [f"The table {name} is missing or empty." for name in self.required_outputs if not rows.get(name)]


@dataclass(frozen=True)
class Finding:
    """A kind of signal, with how the report shows it and the questions that it raises.

    The report lists kinds by `order`, each under its `label`; one without a label only adds questions to the signal
    whose key it shares. A doubt is about the data rather than the biology: the headline sends the reader to its
    samples. In `advice`, `{}` stands for the samples or the column. A note is left out of `summary.json`.
    """

    kind: str
    label: str
    _: KW_ONLY
    ask: Callable[[ResultSignal], Iterable[Question]] | None = None
    advice: str = ""
    is_doubt: bool = False
    is_note: bool = False
    order: int = 130

    def signal(self, text: str, *, source: str, subject: str = "", **fields: Any) -> ResultSignal:
        """One case of it. `source` is the result file that shows it; `subject` tells several cases apart."""
        key = f"{self.kind}:{subject}" if subject else self.kind
        return ResultSignal(kind=self.kind, key=key, text=text, source=source, **fields)

    def about_samples(self, source: str, opening: str, cases: Mapping[str, str]) -> Iterator[ResultSignal]:
        """One signal that lists these samples, each with its detail; or none, if there are no samples."""
        if cases:
            text = f"{opening}: {listing((f'{sample} ({detail})' for sample, detail in cases.items()), 5)}."
            yield self.signal(text, source=source, samples=list(cases))


class RunAudit(Protocol):
    def __call__(self, cohort: "Cohort", /) -> "pl.DataFrame | str":
        """A table with the column `flagged`, or why it cannot be made."""


class DescribeFlagged(Protocol):
    def __call__(self, flagged: list[dict[str, Any]], source: str, /) -> Iterable[ResultSignal]:
        """The signals of the flagged rows. `source` is the table's file."""


@dataclass(frozen=True)
class Audit:
    """A search of the cohort for samples that cannot be trusted. It is listed in the report beside the core's own.

    If it `explains_outliers`, its samples are not reported again as outliers, or for a failed check.
    """

    table: str
    title: str
    run: Code[RunAudit]
    describe: Code[DescribeFlagged]
    explains_outliers: bool = False
