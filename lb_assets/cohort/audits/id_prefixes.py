"""What sample IDs have in common before their serial numbers: often a source or a date that no sheet records."""

import re
from collections.abc import Iterator

import numpy as np

from lb_assets.cohort.columns import ID_PREFIX, Variable
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.units import Units

_SERIAL = re.compile(r"[\W_]*\d+\D*$")
# The leading letters; with them a year and month, or another short number; and the first two fields.
_PREFIXES = (r"[^\W\d_]*", r"[^\W\d_]*([\W_]?\d{1,4})?", r"[^\W_]*([\W_][^\W_]+)?")


def id_prefixes(cohort: Cohort, units: Units) -> Iterator[Variable]:
    """From coarse to fine, those of which each group has several. IDs that are named after their class give none."""
    samples = [min(members) for members in units.members]
    stems, labels = [_SERIAL.sub("", sample) for sample in samples], cohort.cells(cohort.design.label, samples)
    for pattern in map(re.compile, _PREFIXES):
        prefixes = [found[0] for found in map(pattern.match, stems) if found]
        if len(set(zip(prefixes, labels, strict=True))) == len(set(labels)) == len(set(prefixes)):
            return
        levels, codes = np.unique(prefixes, return_inverse=True)
        if min(len(set(codes[units.is_case])), len(set(codes[~units.is_case]))) > 1:
            yield Variable(ID_PREFIX, codes.astype(float), levels.tolist())
