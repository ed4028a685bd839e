"""The FeatureBook contract of results that were brought back from external tools."""

from lb_assets.assay.code import Code
from lb_assets.assay.contract import Artifact, FeatureSpec
from lb_assets.assay.findings import GenomeFigure
from lb_assets.assay.standard import region_follow_up

EXTERNAL_TOOLS = FeatureSpec(
    name="external_tools",
    title="External tools",
    description="What CNVkit and FinaleToolkit measured in the dataset's samples, as lb tools brought it back.",
    version=1,
    order=200,
    accepts=("tool_result",),
    artifacts=(
        Artifact(kind="table", name="tool_results"),
        Artifact(kind="table", name="tool_segments", needs="option"),
    ),
    limits=(
        "An external tool's values follow its own filters and settings. They come from the same samples as the "
        "built-in ones, so agreement is not a replication.",
    ),
    after_design=Code("lb_assets.assays.external_tools.read:add_results"),
    collect=Code("lb_assets.assays.external_tools.cohort:collect"),
    draw_figures=Code("lb_assets.assays.external_tools.figures:draw_figures"),
    own_follow_ups=(
        region_follow_up(
            "tool_region",
            GenomeFigure("copy ratio by CNVkit", "cnvkit_*", "cnvkit_*"),
            GenomeFigure("value by FinaleToolkit", "finaletoolkit_*", "finaletoolkit_*"),
        ),
    ),
    keywords=("external", "cnvkit", "finaletoolkit"),
    skill="assay-routing",
)
