"""One survival record a patient, from the sheet."""

import re
from dataclasses import dataclass

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.names import squash
from lb_assets.cohort.outcomes.people import NotAssessed, samples_by_person
from lb_assets.cohort.outcomes.times import number_in, unit_in_name
from lb_assets.wording import listing

# The leading digit is cBioPortal's, as in "1:DECEASED".
_HAPPENED = r"1?(event|dead|death|died|deceased|progress(ed|ion)|relapsed?|recurred(progressed)?|recurrence)"
_DID_NOT = r"0?(censor(ed)?|alive|living|no(event|progression|relapse|recurrence)|(disease|progression|event)free)"
_FLAGS = {"true": True, "t": True, "yes": True, "y": True, "false": False, "f": False, "no": False, "n": False}


@dataclass(frozen=True)
class Patient:
    samples: list[str]
    duration: float
    event: bool


@dataclass(frozen=True)
class Endpoint:
    """`left_out` are the people without a usable duration and status."""

    column: str
    unit: str | None
    patients: dict[str, Patient]
    left_out: list[str]

    def amount(self, time: float) -> str:
        return f"{round(time, 2):g} {self.unit or ''}".strip()


def read_endpoint(cohort: Cohort) -> Endpoint:
    design = cohort.design
    if not design.duration:
        raise NotAssessed("No column is known to hold the time to the event. Pass --duration.")
    if not (status := design.event or design.censored):
        raise NotAssessed(f"No column is known to say how {design.duration} ended. Pass --event or --censored.")
    patients, left_out = {}, []
    for person, samples in samples_by_person(cohort).items():
        durations = {number_in(cell) for cell in cohort.cells(design.duration, samples) if cell}
        events = {_happened(cell, status, bool(design.event)) for cell in cohort.cells(status, samples) if cell}
        if len(durations) > 1 or len(events) > 1:
            column = design.duration if len(durations) > 1 else status
            raise NotAssessed(f"The samples of {person} ({listing(samples)}) disagree in column {column}.")
        duration = next(iter(durations), None)
        if duration is None or duration < 0 or not events:
            left_out.append(person)
        else:
            patients[person] = Patient(samples, duration, events.pop())
    if not patients:
        raise NotAssessed(f"No patient has both a number in column {design.duration} and a status in {status}.")
    return Endpoint(design.duration, unit_in_name(design.duration), patients, left_out)


def _happened(cell: str, column: str, true_is_event: bool) -> bool:
    """Words such as "dead" mean the same in either kind of column."""
    word, number = squash(cell), number_in(cell)
    if number in (0, 1) or word in _FLAGS:
        return _FLAGS.get(word, number == 1) == true_is_event
    if re.fullmatch(_HAPPENED, word) or re.fullmatch(_DID_NOT, word):
        return bool(re.fullmatch(_HAPPENED, word))
    raise NotAssessed(f"Column {column} holds {cell!r}, which could mean an event or none. Use 1 and 0.")
