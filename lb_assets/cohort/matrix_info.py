"""What a matrix holds, apart from its values."""

from pydantic import BaseModel

FEATURE_ID = "feature_id"


class MatrixInfo(BaseModel):
    """`counted` values carry counting noise that grows as depth falls. `regional` features are loci."""

    name: str
    title: str
    noun: str = "features"
    assay: str = ""
    compared: bool = True
    counted: bool = False
    regional: bool = False
    of_measures: bool = False
