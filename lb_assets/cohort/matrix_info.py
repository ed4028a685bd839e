"""What a matrix holds, apart from its values."""

from typing import Literal

from pydantic import BaseModel

FEATURE_ID = "feature_id"
Scale = Literal["counts", "abundance", "linear"]


class MatrixInfo(BaseModel):
    """`depth_measure` is the sample measure that its counting noise depends on. `regional` features are loci."""

    name: str
    title: str
    noun: str = "features"
    assay: str = ""
    compared: bool = True
    scale: Scale = "linear"
    depth_measure: str | None = None
    regional: bool = False
    of_measures: bool = False
    feature_titles: dict[str, str] = {}

    def title_of(self, feature: str) -> str:
        return self.feature_titles.get(feature, feature)
