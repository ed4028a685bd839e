"""From a corrected profile to one sample's answer, by itself or by its patient's known gains and losses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from lb_assets.assay.contract import Measures
from lb_assets.assays.copy_number.correction import Profile
from lb_assets.assays.copy_number.coverage import NotAssessed
from lb_assets.assays.copy_number.detection import DETECTED_P, UNCERTAIN_P, Detection, SharedNoise
from lb_assets.assays.copy_number.grid import Grid
from lb_assets.assays.copy_number.mixture import Fit, Solution, fit_levels, segment_levels
from lb_assets.assays.copy_number.segments import arm_table, bin_table, call_segments, segment_table

Call = Literal["detected", "uncertain", "not_detected"]
LONE = "one chromosome"
MAX_NOISE = 0.25
DETECTED_EVIDENCE, UNCERTAIN_EVIDENCE = 0.0, -0.75
LENGTH_P = 0.001  # lower, since this is a second look at the sample
DETECTED_Z, UNCERTAIN_Z = 3.0, 2.0
SPREAD_Z = 1.0  # what the other chromosomes must reach without the best one
_RICH_FRACTION = 0.1  # from here on, a sample's own segments give its fraction
_PLAIN_EVIDENCE = 4.0
_SHALLOW_NOISE = 0.12  # about 70 reads a bin
_SPREAD_EVIDENCE = -2.0  # the other chromosomes speak against a tumour
_MIN_SEGMENTS = 5
_LIMIT_SCORE = 12.5  # a step times the root of the genome's information, where nine in ten are detected


@dataclass(frozen=True)
class Match:
    """A draw's fit to its patient's profile, whose clearest sample is `source`."""

    source: str
    z: float
    spread_z: float
    fraction: float
    low: float
    high: float
    limit: float

    @property
    def rank(self) -> int:
        """2 if it detects the tumour, 1 if that is uncertain, and else 0."""
        return 2 if self.z >= DETECTED_Z and self.spread_z >= SPREAD_Z else int(self.z >= UNCERTAIN_Z)


@dataclass(frozen=True)
class Result:
    """`waves` is the limit of the fit, and `normals` says where it is from. `chosen` indexes the solutions.

    Where there are normals, `detection` is the test against them, and `length_detection` that with short fragments
    counted for more. Where there are none, `lenient_evidence` is under a usual limit, since `waves` is a cautious one.
    `match` is to the patient's profile, and `match_at_draw` to as much of it as was known by then. `unlike` is another
    sample of the patient that has a different tumour's profile.
    """

    grid: Grid
    profile: Profile
    fit: Fit
    waves: float
    limit: float
    normals: str = ""
    normals_cancel_out: bool = False
    chosen: int = 0
    shared_noise: SharedNoise | None = None
    detection: Detection | None = None
    length_detection: Detection | None = None
    lenient_evidence: float | None = None
    match: Match | None = None
    match_at_draw: Match | None = None
    unlike: str = ""

    @property
    def has_lone_event(self) -> bool:
        """One chromosome is clearly altered and the rest are quiet: inherited, fetal, a blood clone, or a tumour."""
        fit = self.fit
        if self.detection:
            are_quiet = self.detection.spread_p >= DETECTED_P
        else:
            are_quiet = fit.spread_evidence < _SPREAD_EVIDENCE or fit.evidence <= DETECTED_EVIDENCE
        return fit.has_clear_event and fit.altered_chromosomes <= 1 and are_quiet

    @property
    def _is_far_above_limit(self) -> bool:
        """There a tumour is plain to see, so that faint evidence comes from an odd segment or two."""
        return self.fit.solutions[0].fraction > 2.5 * self.limit

    @property
    def _needed_evidence(self) -> float:
        """More than usual, where the normals can judge faint evidence, or where it is known to mislead."""
        may_be_odd = self._is_far_above_limit and self.fit.altered_chromosomes < 3
        return _PLAIN_EVIDENCE if self.detection or may_be_odd or self._rests_on_noisy_breaks else DETECTED_EVIDENCE

    @cached_property
    def _rests_on_noisy_breaks(self) -> bool:
        """In a very shallow library, one chance break makes two segments look altered. Whole arms have none."""
        if self.profile.noise <= _SHALLOW_NOISE or self.fit.evidence <= DETECTED_EVIDENCE:
            return False
        arms = segment_levels(self.grid, self.profile, self.grid.arm_of[self.profile.rows])
        return fit_levels(arms, self.waves).evidence <= DETECTED_EVIDENCE

    @cached_property
    def _is_seen_in_depth(self) -> bool:
        passes = self.detection is not None and self.detection.passes()
        return (passes or self.fit.evidence > self._needed_evidence) and not self.has_lone_event

    @cached_property
    def verdict(self) -> tuple[Call, str]:
        """The final call, and what it rests on."""
        return self._verdict_with(self.match)

    def _verdict_with(self, match: Match | None) -> tuple[Call, str]:
        if match and match.rank == 2 and (self._is_refined_by(match) or not self._is_seen_in_depth):
            return "detected", "profile"
        if self._is_seen_in_depth:
            return "detected", "copy number"
        if self.has_lone_event:
            return "uncertain", LONE
        if self.length_detection and self.length_detection.passes(LENGTH_P):
            return "detected", "short fragments"
        if match and match.rank and not self.fit.has_clear_event:
            return "uncertain", "profile"
        if self.detection:
            is_doubtful = self.detection.p < UNCERTAIN_P or self.fit.evidence > DETECTED_EVIDENCE
        else:
            is_doubtful = self.fit.evidence > UNCERTAIN_EVIDENCE or (self.lenient_evidence or 0) > DETECTED_EVIDENCE
        if is_doubtful or self.fit.has_clear_event:
            return "uncertain", "copy number"
        return "not_detected", "profile" if match else "copy number"

    def _is_refined_by(self, match: Match) -> bool:
        """The profile gives the more precise fraction, and the tumour has not moved on from it."""
        own = self.estimate
        agrees = own.low <= match.fraction <= own.high < _RICH_FRACTION
        return not self.chosen and (self._is_faint or (agrees and match.high - match.low < own.high - own.low))

    @property
    def _is_faint(self) -> bool:
        """The segments do not show a tumour, though the test against the normals may."""
        return self.fit.evidence <= DETECTED_EVIDENCE and not self.fit.has_clear_event

    @cached_property
    def estimate(self) -> Solution:
        """The fraction from this sample alone. Where segments are too faint to tell it, the test's score does."""
        own = self.fit.solutions[self.chosen]
        if not self.detection or self.chosen or not self._is_faint:
            return own
        low, fraction, high = self.detection.fractions
        return replace(own, copies=2, fraction=fraction, low=low, high=max(high, self.fit.ceiling))

    @property
    def departs_from_profile(self) -> bool:
        """It is detected by itself, at more than the patient's profile allows."""
        match, is_own_call = self.match, self.verdict == ("detected", "copy number")
        return is_own_call and match is not None and not match.rank and match.high < self.estimate.fraction

    @cached_property
    def solution(self) -> Solution | None:
        """That which gains and losses are called under. There is none below what the segments can show."""
        is_seen = self.verdict[0] == "detected" and not self._is_faint
        return self.fit.solutions[self.chosen] if is_seen or self.fit.has_clear_event else None

    @property
    def solutions(self) -> list[Solution]:
        """Those worth listing. One chromosome cannot tell copies from fraction."""
        return self.fit.solutions if self.solution and not self.has_lone_event else []

    @cached_property
    def baseline(self) -> float:
        return self.solution.baseline if self.solution else 1.0

    @cached_property
    def segments(self) -> pl.DataFrame:
        segments = segment_table(self._bins, self.grid, self.profile.noise, self.waves)
        segments = call_segments(segments, self.solution, self.grid.build)
        return segments if self.solutions else segments.with_columns(copies=pl.lit(None, pl.Float64))

    @cached_property
    def bins(self) -> pl.DataFrame:
        levels = self.segments.select("segment", "call", "focal", level="ratio")
        return self._bins.join(levels, on="segment", maintain_order="left")

    @cached_property
    def arms(self) -> pl.DataFrame:
        return arm_table(self.bins, self.grid, self.profile.noise, self.waves)

    @cached_property
    def _bins(self) -> pl.DataFrame:
        return bin_table(self.grid, self.profile, self.baseline)

    def ploidy(self, solution: Solution) -> float:
        mean = self.profile.ratios[self.grid.autosomal[self.profile.rows] & (self.profile.segments >= 0)].mean()
        return float(solution.copies + (mean / solution.baseline - 1) / solution.step)

    def measures(self) -> Measures:
        call, basis = self.verdict
        fraction, low, high = self._fraction()
        limit = min(self.limit, *(own.limit if own else 1 for own in (self.detection, self.match)))
        at_draw = self if self.match is self.match_at_draw else replace(self, match=self.match_at_draw)
        autosomal = self.bins.filter(pl.col("chrom") != "chrX")
        return {
            "tumour_call": call,
            "tumour_fraction": 0.0 if call == "not_detected" else fraction,
            "tumour_fraction_estimate": fraction,
            "tumour_fraction_low": low if call == "detected" else 0.0,
            "tumour_fraction_high": high,
            "detection_limit": limit,
            "tumour_basis": f"profile of {self.match.source}" if self.match and basis == "profile" else basis,
            "tumour_call_alone": self._verdict_with(None)[0],
            "tumour_call_at_draw": at_draw.verdict[0],
            "tumour_fraction_at_draw": at_draw._fraction()[0],
            "needed_later_draw": "no" if at_draw.verdict[0] == call else "yes",
            "tumour_p": self.detection.p if self.detection else None,
            "tumour_evidence": self.fit.evidence,
            "ploidy": self.ploidy(self.solution) if self.solution and self.solutions and call == "detected" else None,
            "altered_fraction": len(autosomal.filter(pl.col("call") != "none")) / len(autosomal),
            "altered_arms": int((self.arms["gained"] + self.arms["lost"] > 0.5).sum()),
            "bin_noise": self.profile.noise,
        }

    def _fraction(self) -> tuple[float | None, float, float | None]:
        """The interval spans every probable solution."""
        call, basis = self.verdict
        if basis == "profile" and self.match:
            return self.match.fraction, self.match.low, self.match.high
        if basis == LONE:
            return None, 0.0, None
        own = self.estimate
        if call == "not_detected":
            return min(own.fraction, self.fit.ceiling), 0.0, self.fit.ceiling
        rivals = [own, *(other for other in self.fit.solutions if other.rivals(own) and not self.chosen)]
        is_odd = call == "uncertain" and self._is_far_above_limit and self.fit.altered_chromosomes < 2
        return None if is_odd else own.fraction, min(other.low for other in rivals), max(other.high for other in rivals)


def assess(grid: Grid, profile: Profile, waves: float) -> Result:
    """`waves` is the normals' limit. A sample that is wavier inside its own segments is held to its own."""
    if profile.noise > MAX_NOISE:
        raise NotAssessed(f"the bins are too noisy (SD {profile.noise:.2f}, where {MAX_NOISE} is the most)")
    levels = segment_levels(grid, profile)
    if len(set(levels.chroms)) < _MIN_SEGMENTS:
        raise NotAssessed("too few chromosomes have a stretch of even depth")
    waves = max(waves, profile.waves)
    step = _LIMIT_SCORE / np.sqrt((1 / levels.variances(waves)[:, 0]).sum())
    return Result(grid, profile, fit_levels(levels, waves), waves, min(2 * float(step), 1))
