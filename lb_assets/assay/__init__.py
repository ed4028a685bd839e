"""The plug-in API: what an assay declares, is given and gives back. Importing it loads no science library."""

from lb_assets.assay.blocks import Block, Bullets, Heading, Paragraph, Table, long_table
from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, Burden, FeatureSpec, Measure, QcCheck
from lb_assets.assay.findings import Audit, Finding, FollowUp, GenomeFigure, Question, ResultSignal
from lb_assets.assay.headline import Conclusion, Doubt, Gravity, Statement
from lb_assets.assay.pages import Cell, Course, Grid, Level, Line, PagePart, PatientResults
from lb_assets.assay.readers import Claim, FileHead, Kind, MatrixHead, Reader, Strength
from lb_assets.assay.records import AssayInput, AssayOutput, AssayResults, SampleSummary
from lb_assets.assay.settings import AssaySettings, Names, Paths
from lb_assets.assay.standard import region_follow_up
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.errors import InputError

__all__ = [
    "Answer", "Artifact", "AssayInput", "AssayOutput", "AssayResults", "AssaySettings", "Audit", "Block", "Bullets",
    "Burden", "Cell", "Claim", "Code", "Conclusion", "Course", "Doubt", "FeatureSpec", "FileHead", "Finding",
    "FollowUp", "GenomeFigure", "Gravity", "Grid", "Heading", "InputError", "Kind", "Level", "Line", "MatrixHead",
    "Measure", "Names", "PagePart", "Paragraph", "Paths", "PatientResults", "QcCheck", "Question", "Reader",
    "ResultSignal", "SampleSummary", "Statement", "Strength", "Table", "Unanswerable", "long_table", "region_follow_up",
]  # fmt: skip
