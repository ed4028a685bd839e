"""Which matrices are modelled together, and on which draws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.matrix import Matrix
from lb_assets.cohort.prediction.arrays import Floats
from lb_assets.cohort.prediction.draws import Draw, draw_values, has_values, join_draws
from lb_assets.cohort.prediction.inputs import Source, make_source
from lb_assets.cohort.prediction.labels import Labels

MIN_CLASS = 8
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Panel:
    """Matrices that cover the same draws. `inputs` are draws by features, for each of `sources`."""

    sources: list[Source]
    draws: list[Draw]
    labels: Labels
    inputs: dict[str, Floats]

    @property
    def is_large_enough(self) -> bool:
        return min(self.labels.cases, self.labels.controls) >= MIN_CLASS


def make_panels(cohort: Cohort, samples: list[str]) -> Iterator[Panel]:
    """First the matrix that covers most people with all that cover nearly the same; then each other one alone."""
    matrices = [matrix for matrix in cohort.compared_matrices if matrix.info.modelled]
    draws = [draw for group in _by_group(cohort, samples) for draw in join_draws(cohort, matrices, group)]

    def covered(chosen: list[Matrix]) -> list[Draw]:
        return [draw for draw in draws if all(matrix.info.name in draw.sample_in for matrix in chosen)]

    def people(chosen: list[Matrix]) -> int:
        return len({draw.person for draw in covered(chosen)})

    sources = {m.info.name: make_source(m, samples) for m in matrices if people([m])}
    usable = [m for m in matrices if m.info.name in sources and sources[m.info.name].features]
    together: list[Matrix] = []
    alone = []
    for matrix in sorted(usable, key=lambda matrix: -people([matrix])):
        if not together or people([*together, matrix]) >= _NEARLY_ALL * people(together[:1]):
            together.append(matrix)
        else:
            alone.append([matrix])
    for chosen in filter(None, [together, *alone]):
        yield _panel(cohort, [sources[matrix.info.name] for matrix in chosen], covered(chosen))


def _by_group(cohort: Cohort, samples: list[str]) -> list[list[str]]:
    design = cohort.design
    labelled = list(zip(samples, cohort.cells(design.label, samples), strict=True))
    groups = [[sample for sample, label in labelled if label in classes] for classes in (design.case, design.control)]
    return [sorted(group) for group in groups]


def _panel(cohort: Cohort, sources: list[Source], draws: list[Draw]) -> Panel:
    inputs = {s.name: s.rescale(draw_values(cohort.matrices[s.name], s.features, draws)) for s in sources}
    kept = has_values(inputs)
    draws = [draw for draw, keep in zip(draws, kept, strict=True) if keep]
    cells = cohort.cells(cohort.design.label, [draw.samples[0] for draw in draws])
    is_case = [cell in cohort.design.case for cell in cells]
    labels = Labels(np.array(is_case, bool), np.array([draw.person for draw in draws], str))
    return Panel(sources, draws, labels, {name: values[kept] for name, values in inputs.items()})
