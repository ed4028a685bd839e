"""The findings and follow-ups of every cohort, whatever its assays."""

from collections.abc import Iterator, Sequence

from lb_assets.assay.code import Code
from lb_assets.assay.findings import EXPLORATORY, Finding, FollowUp, GenomeFigure, Question, ResultSignal
from lb_assets.wording import listing, region_title

GROUP_COMPARISON = FollowUp(
    "group_comparison",
    Code("lb_assets.cohort.follow_ups.comparison:compare_groups"),
    priority=1.0,
    task_sequence=("form the groups", "compare them in every matrix"),
    required_outputs=("contrast",),
    verification_standard="Every feature that can be tested has an effect size and a corrected p-value.",
    limits=("It is corrected for its own features, not for other comparisons of these data.",),
)
STRATIFIED_EFFECT = FollowUp(
    "stratified_effect",
    Code("lb_assets.cohort.follow_ups.confounding:within_strata"),
    priority=0.95,
    task_sequence=("count both groups in each stratum", "estimate the effect within strata"),
    required_outputs=("strata",),
    verification_standard="Every stratum is listed with the size of both groups.",
)
COUNT_ONCE = FollowUp(
    "count_once",
    Code("lb_assets.cohort.follow_ups.robustness:count_once"),
    priority=0.9,
    task_sequence=("keep one sample of each pair", "compare the groups again"),
    required_outputs=("set_aside",),
    verification_standard="Each sample that was set aside is listed with the reason.",
)
EFFECT_ROBUSTNESS = FollowUp(
    "effect_robustness",
    Code("lb_assets.cohort.follow_ups.robustness:test_robustness"),
    priority=0.8,
    task_sequence=("permute the labels", "leave out each person", "adjust for covariates", "rank the features"),
    required_outputs=("tests", "features"),
    verification_standard="Each of the three tests has a result, or the reason why it was not made.",
)
SAMPLE_INFLUENCE = FollowUp(
    "sample_influence",
    Code("lb_assets.cohort.follow_ups.robustness:explain_and_leave_out"),
    priority=0.7,
    task_sequence=("rank what sets each sample apart", "compare the groups without them"),
    required_outputs=("deviations",),
    verification_standard="Each sample has its most unusual features.",
    limits=(EXPLORATORY, "The main results keep every sample."),
)
DETECTABLE_EFFECT = FollowUp(
    "detectable_effect",
    Code("lb_assets.cohort.follow_ups.power:detectable_effect"),
    priority=0.4,
    task_sequence=("find the effect that these group sizes detect four times in five",),
    required_outputs=("power",),
    verification_standard="Every compared matrix has a smallest detectable effect.",
    limits=("It assumes normal values with one spread in both groups.",),
)
COHORT_FOLLOW_UPS = (
    GROUP_COMPARISON, STRATIFIED_EFFECT, COUNT_ONCE, EFFECT_ROBUSTNESS, SAMPLE_INFLUENCE, DETECTABLE_EFFECT,
)  # fmt: skip
# For an assay with a `technical_subject`.
TECHNICAL_CHECK = FollowUp(
    "technical_check",
    Code("lb_assets.assay.technical:check_technical_measures"),
    priority=0.85,
    task_sequence=("compare the groups in each technical measure of the assay", "hold each fixed in turn"),
    required_outputs=("measures",),
    verification_standard="Every technical measure that varies has the share of the effect that it leaves.",
    limits=(EXPLORATORY, "A disease can itself move such a measure, as it does platelets or a widespread mark."),
)
# For any measure of tumour burden, an assay's or the sheet's.
NEXT_DRAW = FollowUp(
    "next_draw",
    Code("lb_assets.cohort.monitoring.patterns:confirm_state"),
    priority=0.75,
    task_sequence=("set each patient's first such draw against their next", "look for failed checks and new batches"),
    required_outputs=("patients",),
    verification_standard="Every patient in the state is listed, with whether their next draw bears it out.",
    limits=(EXPLORATORY, "A change of therapy after the draw can undo a real change."),
)
BURDEN_AGREEMENT = FollowUp(
    "burden_agreement",
    Code("lb_assets.cohort.monitoring.agreement:compare_burdens"),
    priority=0.6,
    task_sequence=(
        "turn each estimate into a tumour fraction",
        "compare their intervals, or their calls, in each draw",
    ),
    required_outputs=("estimates",),
    verification_standard="Every two estimates of a draw with tumour DNA are listed, with whether they agree.",
    limits=(EXPLORATORY, "An allele fraction is half the tumour fraction only at clonal, diploid sites."),
)
MONITORING_FOLLOW_UPS = (NEXT_DRAW, BURDEN_AGREEMENT)
ADJUSTED_SURVIVAL = FollowUp(
    "adjusted_survival",
    Code("lb_assets.cohort.follow_ups.survival:adjust_survival"),
    priority=0.8,
    task_sequence=("fit the Cox model again with each of the patients' traits", "and with all of them"),
    required_outputs=("models",),
    verification_standard="Each trait has the hazard ratio that it leaves, or too few events to be adjusted for.",
    limits=(EXPLORATORY, "Only age, sex, site, stage and subtype are tried. --covariates names other columns."),
)
OUTCOME_TREND = FollowUp(
    "outcome_trend",
    Code("lb_assets.cohort.follow_ups.trends:test_outcome"),
    priority=1.0,
    task_sequence=("read the column as numbers or ordered levels", "fit each feature's slope on it"),
    required_outputs=("association",),
    verification_standard="Every feature that can be tested has a slope and a corrected p-value.",
    limits=("It is corrected for its own features, not for other tests of these data.",),
)
STRATIFIED_TREND = FollowUp(
    "stratified_trend",
    Code("lb_assets.cohort.follow_ups.trends:within_strata"),
    priority=0.95,
    task_sequence=("describe the outcome in each stratum", "estimate the trend with the column held fixed"),
    required_outputs=("strata",),
    verification_standard="Every stratum is listed with its people and their outcome.",
)
TREND_ROBUSTNESS = FollowUp(
    "trend_robustness",
    Code("lb_assets.cohort.follow_ups.trends:test_robustness"),
    priority=0.8,
    task_sequence=("permute the outcome", "leave out each person", "adjust for covariates", "rank the features"),
    required_outputs=("tests", "features"),
    verification_standard="Each of the three tests has a result, or the reason why it was not made.",
)
DETECTABLE_TREND = FollowUp(
    "detectable_trend",
    Code("lb_assets.cohort.follow_ups.trends:detectable_trend"),
    priority=0.4,
    task_sequence=("find the correlation that this many people show four times in five",),
    required_outputs=("power",),
    verification_standard="Every tested matrix has a smallest detectable correlation.",
    limits=("It assumes normal values, and one draw of each person.",),
)
BATCH_ADJUSTMENT = FollowUp(
    "batch_adjustment",
    Code("lb_assets.cohort.follow_ups.batches:remove_batches"),
    task_sequence=("estimate each batch's shift beside the design", "draw the samples with and without it"),
    required_outputs=("shares",),
    verification_standard="Each matrix has the share of its variance that the batches explain, before and after.",
    limits=("Adjusted values are for plots and export. A test or model of them would overstate the groups.",),
)
POOLED_STUDIES = FollowUp(
    "pooled_studies",
    Code("lb_agent.autopilot.pooling:pool_datasets"),
    task_sequence=("pool the effects of the features that the studies share", "leave each study out of training"),
    required_outputs=("pooled_effects", "left_out_studies"),
    verification_standard="Every shared feature has a pooled effect, and every study an AUC or the reason for none.",
    limits=("The studies are taken to compare the same groups.",),
)
TREND_FOLLOW_UPS = (OUTCOME_TREND, STRATIFIED_TREND, TREND_ROBUSTNESS, DETECTABLE_TREND)
COURSE_CHECK = FollowUp(
    "course_check",
    Code("lb_assets.cohort.follow_ups.courses:check_course"),
    priority=0.8,
    task_sequence=("fit the feature again without each patient", "and over the time that both groups were followed"),
    required_outputs=("fits",),
    verification_standard="Each fit has the difference in slope that it leaves, or too few patients for one.",
    limits=(EXPLORATORY, "Only the clearest feature of a matrix is tried."),
)
# They need no particular assay, as the sheet says what they are about.
SHEET_FOLLOW_UPS = (
    *MONITORING_FOLLOW_UPS,
    COURSE_CHECK,
    *TREND_FOLLOW_UPS,
    BATCH_ADJUSTMENT,
    POOLED_STUDIES,
    ADJUSTED_SURVIVAL,
)
REGION_DETAIL = "region_detail"  # asked here, and answered by whichever assay declares a follow-up of this kind

POWER_QUESTION = DETECTABLE_EFFECT.question("What size of effect could this cohort have detected?")
TREND_POWER_QUESTION = DETECTABLE_TREND.question("How weak a trend could this cohort have detected?")
_NOT_COLUMNS = ("detection_limits", "missingness")


def region_follow_up(
    kind: str, *figures: GenomeFigure, answer: str = "lb_assets.cohort.follow_ups.region:matrix_region"
) -> FollowUp:
    """An assay's question about a region of its figures. `answer` is given `region`, `matrix` and any `samples`."""
    return FollowUp(
        kind,
        Code(answer),
        priority=0.5,
        genome_figures=figures,
        task_sequence=("average the region's bins in each sample", "set the samples or the cases against the controls"),
        required_outputs=("bins", "samples"),
        verification_standard="The region itself has values in the samples that were asked about.",
    )


def region_question(region: str, samples: Sequence[str] = ()) -> Question:
    whose = f" in {listing(samples, 3)}" if samples else ""
    return Question(
        kind=REGION_DETAIL,
        subject=" in ".join([region, *samples[:1]]),
        text=f"What does {region_title(region)} look like at finer resolution{whose}?",
        parameters={"region": region} | ({"samples": list(samples)} if samples else {}),
    )


def strata_question(column: str) -> Question:
    return STRATIFIED_EFFECT.question(f"Does the effect hold within strata of {column}?", column, column=column)


def trend_strata_question(column: str) -> Question:
    return STRATIFIED_TREND.question(f"Does the trend hold with {column} held fixed?", column, column=column)


def influence_question(samples: list[str], subject: str) -> Question:
    names, pronoun = listing(samples, 3), "it" if len(samples) == 1 else "them"
    text = f"What sets {names} apart, and do the conclusions hold without {pronoun}?"
    return SAMPLE_INFLUENCE.question(text, subject, samples=sorted(samples))


def ask_influence(signal: ResultSignal) -> Iterator[Question]:
    """For a doubt about some samples: whether the conclusions hold without them."""
    yield influence_question(signal.samples, signal.key)


def _ask_robustness(signal: ResultSignal) -> Iterator[Question]:
    text = "Does it survive label permutation, leaving out each person, and adjusting for covariates?"
    yield EFFECT_ROBUSTNESS.question(text, signal.matrix or "", matrix=signal.matrix)
    if subject := signal.details.get("technical_subject"):
        yield TECHNICAL_CHECK.question(f"Is it a difference in {subject}?", signal.matrix or "", matrix=signal.matrix)


def _ask_trend_robustness(signal: ResultSignal) -> Iterator[Question]:
    text = "Does it survive permuting the outcome, leaving out each person, and adjusting for covariates?"
    yield TREND_ROBUSTNESS.question(text, signal.matrix or "", matrix=signal.matrix)


def _ask_region(signal: ResultSignal) -> Iterator[Question]:
    yield region_question(signal.features[0], signal.samples)


def _ask_strata(signal: ResultSignal) -> Iterator[Question]:
    if signal.details.get("of_outcome"):
        yield trend_strata_question(signal.columns[0])
    elif signal.columns[0] not in _NOT_COLUMNS:
        yield strata_question(signal.columns[0])


def _ask_count_once(signal: ResultSignal) -> Iterator[Question]:
    if pairs := signal.details["counted_apart"]:
        yield COUNT_ONCE.question("Do the conclusions hold when each person counts once?", pairs=pairs)


def _ask_agreement(_: ResultSignal) -> Iterator[Question]:
    yield BURDEN_AGREEMENT.question("Do the estimates agree?")


def _ask_course(signal: ResultSignal) -> Iterator[Question]:
    text, matrix = "Does it hold without each patient, and over the same time?", signal.key.partition(":")[2]
    yield COURSE_CHECK.question(text, matrix, matrix=matrix, feature=signal.features[0])


def _ask_adjusted(signal: ResultSignal) -> Iterator[Question]:
    if traits := signal.details["traits"]:
        text = f"Does it hold with {listing(traits, len(traits))} held fixed?"
        yield ADJUSTED_SURVIVAL.question(text, signal.key.partition(":")[2], row=signal.details["row"], columns=traits)


def _as_asked(signal: ResultSignal) -> Iterator[Question]:
    return map(Question.model_validate, signal.details["questions"])


def _doubt(kind: str, label: str, order: int, advice: str) -> Finding:
    return Finding(kind, label, order=order, advice=advice, is_doubt=True, ask=ask_influence)


GOAL = Finding("goal", "Your goal", order=10, ask=_as_asked, is_note=True)
CONFOUNDER = Finding(
    "confounder",
    "Confounder",
    order=20,
    ask=_ask_strata,
    advice="Add samples that break the tie to {}.",
    is_doubt=True,
)
GROUP_EFFECT = Finding("group_effect", "Group difference", order=30, ask=_ask_robustness)
GENE_SET_EFFECT = Finding("gene_set_effect", "Gene sets", order=40)
OUTCOME_ASSOCIATION = Finding(
    "outcome_association",
    "Trend with the outcome",
    order=35,
    ask=_ask_trend_robustness,
    advice="Test the trend with {} in new samples, with the features and the direction fixed beforehand.",
)
NO_TREND = Finding("no_trend", "No clear trend", order=182, ask=lambda _: [TREND_POWER_QUESTION], is_note=True)
REGION = Finding("region", "", ask=_ask_region, is_note=True)
INFLUENTIAL_SAMPLE = Finding("influential_sample", "", ask=ask_influence, is_note=True)
RISING_BURDEN = Finding(
    "rising_burden",
    "Molecular progression",
    order=112,
    ask=lambda _: [NEXT_DRAW.question("Does the next draw bear out the rise?", "progression", state="progression")],
)
CLEARANCE = Finding(
    "clearance",
    "Clearance",
    order=114,
    ask=lambda _: [NEXT_DRAW.question("Does the next draw bear out the clearance?", "cleared", state="cleared")],
)
TUMOUR_BURDEN = Finding("tumour_burden", "Tumour burden", order=120, ask=_ask_agreement, is_note=True)
ASSAY_DISAGREEMENT = Finding(
    "assay_disagreement",
    "Assays disagree",
    order=122,
    ask=_ask_agreement,
    advice="Check that both assays had the same draw of {}, and that neither follows a clone of blood cells.",
)
CLASS_EFFECT = Finding("class_effect", "Difference between classes", order=140)
GROUP_BY_TIME = Finding("group_by_time", "Courses differ between groups", order=145, ask=_ask_course)
SURVIVAL_ASSOCIATION = Finding(
    "survival_association",
    "Survival",
    order=150,
    ask=_ask_adjusted,
    advice="Test the association with survival in new patients.",
)
COHORT_SHIFT = Finding(
    "cohort_shift",
    "Cohort shift",
    order=160,
    advice="Recalibrate on samples processed like the new cohort before trusting its scores.",
    is_doubt=True,
)
SHARED_SAMPLE = Finding(
    "shared_sample",
    "Shared with training",
    order=170,
    advice="Remove {} from the training or the validation set.",
    is_doubt=True,
)
NO_EFFECT = Finding("no_effect", "No clear difference", order=180, ask=lambda _: [POWER_QUESTION], is_note=True)
MARKER = Finding("marker", "Markers in the sheet", order=190)
LABEL_LEAK = Finding(
    "label_leak", "Label leak", order=200, advice="Keep {} out of any model of the label.", is_doubt=True
)
DUPLICATE_SAMPLE = Finding(
    "duplicate_sample",
    "Duplicate sample",
    order=210,
    ask=_ask_count_once,
    advice="Check the records of {}. If they are one person, say so in a patient column.",
    is_doubt=True,
)
SAMPLE_SWAP = Finding(
    "sample_swap",
    "Possible swap",
    order=220,
    ask=_ask_count_once,
    advice="Check the identity of {}, by genotype if you can.",
    is_doubt=True,
)
SEX_MISMATCH = _doubt("sex_mismatch", "Sex mismatch", 250, "Check the identity of {}, and the sheet.")
GENOMIC_DNA = _doubt(
    "gdna_contamination", "Genomic DNA", 260, "Check how the blood of {} was handled, and extract another aliquot."
)
# Any assay may find it, by markers of its own.
HAEMOLYSIS = _doubt(
    "haemolysis", "Haemolysis", 270, "Check how the blood of {} was drawn and spun, and use another aliquot."
)
LOW_DEPTH = _doubt("low_depth", "Low depth", 280, "Sequence {} more deeply.")
OUTLIER = _doubt(
    "outlier", "Outlier", 290, "Look up the lab records of {}. Exclude a sample only for a technical reason."
)
SAMPLE_REGION = Finding("sample_region", "A region stands out", order=300, ask=_ask_region, is_doubt=True, is_note=True)
FAILED_QC = Finding("failed_qc", "Failed QC", order=310, ask=ask_influence, is_doubt=True, is_note=True)
REQUEST = Finding("request", "Your questions", order=320, ask=_as_asked, is_note=True)
PROPOSAL = Finding("proposal", "A model's questions", order=330, ask=_as_asked, is_note=True)

ASKED = frozenset({REQUEST.kind, PROPOSAL.kind})
COHORT_FINDINGS = (
    GOAL, CONFOUNDER, GROUP_EFFECT, REGION, INFLUENTIAL_SAMPLE, CLASS_EFFECT, GROUP_BY_TIME, SURVIVAL_ASSOCIATION,
    COHORT_SHIFT, SHARED_SAMPLE, NO_EFFECT, MARKER, LABEL_LEAK, DUPLICATE_SAMPLE, SAMPLE_SWAP, SEX_MISMATCH,
    GENOMIC_DNA, HAEMOLYSIS, LOW_DEPTH, OUTLIER, SAMPLE_REGION, FAILED_QC, REQUEST, PROPOSAL,
    GENE_SET_EFFECT, RISING_BURDEN, CLEARANCE, TUMOUR_BURDEN, ASSAY_DISAGREEMENT, OUTCOME_ASSOCIATION, NO_TREND,
)  # fmt: skip
