"""Whether a patient's samples are one person's, and whether another's DNA is in them.

Genotypes come from the sites where the samples are deep enough. No list of SNPs is used.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assay.records import DataFile
from lb_assets.assays.molecules.allele_kernel import BASES
from lb_assets.assays.molecules.pileup import Alignment, cache_file, reference_bases
from lb_assets.errors import InputError
from lb_assets.formats.alignments.alignment import read_alignment
from lb_assets.formats.alignments.fragments import START_SHIFT, FragmentBatch
from lb_assets.formats.files import atomic_path, digest
from lb_assets.formats.genome import SEX_CHROMOSOMES, analysed_contigs, canonical_name
from lb_assets.formats.reference import Reference
from lb_assets.parallel import map_samples
from lb_assets.wording import listing

MIN_DEPTH = 20
MIN_ALLELE_SHARE = 0.25
WINDOW = 256
MAX_WINDOWS = 4000  # a megabase holds about 700 heterozygous sites
_CONTIG_BITS = 22  # of a hash of its name, so that loci mean the same in files with other headers


def contig_origin(contig: str) -> int:
    return int(digest(contig), 16) % (1 << _CONTIG_BITS) << 32


def deep_windows(files: Sequence[DataFile], cache: Path) -> pl.DataFrame:
    """The autosomal windows in which, or just before which, enough fragments start."""
    stored = cache_file(cache, files, None, "deep windows").with_suffix(".parquet")
    if not stored.exists():
        found: list[pl.DataFrame] = []

        def tally(batch: FragmentBatch) -> None:
            windows = pl.DataFrame({"contig": batch.contigs, "window": (batch.keys >> START_SHIFT) // WINDOW})
            counted = windows.group_by("contig", "window").len()
            found.append(
                counted.select(pl.lit(pl.Series(batch.names)).gather("contig").alias("chrom"), "window", "len")
            )

        for path, kind, _ in files:
            read_alignment(path, kind, tally, {}, threads=1, on_progress=int, may_be_sorted=False, read_umis=False)
        deep = pl.concat(found).group_by("chrom", "window").agg(pl.sum("len")).filter(pl.col("len") >= MIN_DEPTH)
        deep = deep.filter(pl.col("chrom").is_in(set(analysed_contigs(deep["chrom"].unique())) - SEX_CHROMOSOMES))
        both = pl.concat([deep, deep.with_columns(pl.col("window") + 1)]).select("chrom", "window").unique()
        with atomic_path(stored) as temporary:
            both.write_parquet(temporary)
    return pl.read_parquet(stored)


def choose_positions(windows: Sequence[pl.DataFrame]) -> dict[str, NDArray[np.int64]]:
    """Of the windows that most of these samples share. The draw is the same for all patients with such reads."""
    shared = pl.concat(windows).group_by("chrom", "window").len()
    scattered = pl.col("window") * 2654435761 % (1 << 32)
    chosen = shared.sort(-pl.col("len").cast(pl.Int64), scattered, "chrom").head(MAX_WINDOWS).sort("chrom", "window")
    return {
        str(contig): (own["window"].to_numpy()[:, None] * WINDOW + np.arange(WINDOW)).ravel()
        for (contig,), own in chosen.group_by("chrom", maintain_order=True)
    }


def count_bases(
    files: Sequence[DataFile], positions: Mapping[str, NDArray[np.int64]], reference: Reference | None, cache: Path
) -> Path:
    """A cached table of the positions with `MIN_DEPTH` molecules: `locus`, the counts, and the `reference` base."""
    windows = {contig: own[::WINDOW].tolist() for contig, own in positions.items()}
    stored = cache_file(cache, files, reference, "bases", windows).with_suffix(".parquet")
    if not stored.exists():
        reads = Alignment(files, reference)
        counts = reads.count_bases(dict(positions))[..., : len(BASES)].sum(axis=1, dtype=np.int64)
        loci = np.concatenate([np.empty(0, np.int64), *(contig_origin(c) + own for c, own in positions.items())])
        known = [reference_bases(reference, contig, own) for contig, own in positions.items()]
        table = pl.DataFrame({"locus": loci, "reference": np.concatenate([np.empty(0, np.int8), *known])})
        table = table.hstack(pl.from_numpy(counts, list(BASES), orient="row"))
        with atomic_path(stored) as temporary:
            table.filter(counts.sum(axis=1) >= MIN_DEPTH).sort("locus").write_parquet(temporary)
    return stored


def polymorphic_counts(tables: Sequence[Path], ignored: pl.DataFrame | None) -> tuple[NDArray, NDArray[np.int8]]:
    """Molecules by sample, site and base, and each site's reference base, at the sites where people differ.

    Those have two alleles that are each the reference, or a quarter of some sample. `ignored` has chrom and pos.
    """
    share = {base: pl.col(base) / pl.sum_horizontal(*BASES) for base in BASES}
    alleles = pl.sum_horizontal(
        ((share[base] >= MIN_ALLELE_SHARE) | (pl.col("reference") == index)).cast(pl.UInt8) * (1 << index)
        for index, base in enumerate(BASES)
    )
    seen = pl.DataFrame(schema={"locus": pl.Int64, "reference": pl.Int8, "alleles": pl.UInt8})
    for path in tables:
        own = pl.read_parquet(path).select("locus", "reference", alleles=alleles.cast(pl.UInt8))
        seen = pl.concat([seen, own]).group_by("locus").agg(pl.max("reference"), pl.col("alleles").bitwise_or())
    places = [] if ignored is None else ignored.select("chrom", "pos").drop_nulls().rows()
    somatic = [contig_origin(canonical_name(chrom)) + pos - 1 for chrom, pos in places]
    sites = seen.filter(pl.col("alleles").bitwise_count_ones() == 2, ~pl.col("locus").is_in(somatic)).sort("locus")
    counts = np.zeros((len(tables), len(sites), len(BASES)), np.int32)
    for row, path in enumerate(tables):
        own = sites.join(pl.read_parquet(path), on="locus", how="left", maintain_order="left")
        counts[row] = own.select(*BASES).fill_null(0).to_numpy()
    return counts, sites["reference"].to_numpy()


MIN_SITES = 8
MIN_FOREIGN_MOLECULES = 300  # were the whole sample another's, so that 1% would show three
CONTAMINATED_FROM = 0.01
_HOMOZYGOUS_SHARE = 0.8
_PRIOR_PEOPLE = 1  # with each allele once
_SCHEMA = {"contamination_sites": pl.Int64, "contamination": pl.Float64, "contaminated": pl.Boolean}


def estimate_contamination(counts: NDArray, known_bases: NDArray[np.int8], people: list[str]) -> pl.DataFrame:
    """A row for each sample of `counts`, which are by sample, site and base. `people` says whose each sample is."""
    depths = counts.sum(axis=2, keepdims=True)
    shares = (counts / np.maximum(depths, 1)).astype(np.float32)
    is_allele = (shares >= MIN_ALLELE_SHARE).any(axis=0) | (known_bases[:, None] == np.arange(counts.shape[2]))
    rows_of = {person: np.array(people) == person for person in people}
    pooled = {person: counts[rows].sum(axis=0) for person, rows in rows_of.items()}
    dosages = {
        who: np.round(2 * own / np.maximum(own.sum(axis=1, keepdims=True), 1)) / 2 for who, own in pooled.items()
    }
    everyone = sum(dosages.values(), np.zeros(counts.shape[1:]))
    found = []
    for own, person in zip(counts, people, strict=True):
        foreign = is_allele & (shares[rows_of[person]].max(axis=0) < 1 - _HOMOZYGOUS_SHARE)
        usable = (foreign.sum(axis=1) == 1) & (own.sum(axis=1) >= MIN_DEPTH)
        others = (everyone - dosages[person])[usable]
        frequencies = (others[foreign[usable]] + _PRIOR_PEOPLE / 2) / (others.sum(axis=1) + _PRIOR_PEOPLE)
        errors = (own * ~is_allele).sum(axis=1)[usable] / 2
        found.append(_estimate(own[usable][foreign[usable]], errors, own[usable].sum(axis=1) * frequencies))
    return pl.DataFrame(found, _SCHEMA, orient="row")


def _estimate(foreign: NDArray, errors: NDArray, expected: NDArray) -> tuple[int, float | None, bool | None]:
    """`expected` are each site's foreign molecules, were all the DNA another person's."""
    if len(foreign) < MIN_SITES or expected.sum() < MIN_FOREIGN_MOLECULES:
        return len(foreign), None, None
    # A somatic variant or a paralogue raises one site, and contamination many. Cap each at what the next ones show.
    rates = foreign / expected
    cap = 3 * np.sort(rates)[-max(3, len(rates) // 10)]
    excess = np.minimum(foreign, cap * expected + 2) - errors
    share = max(float(excess.sum() / expected.sum()), 0.0)
    spread = np.sqrt(((excess - share * expected) ** 2).sum()) / expected.sum()
    return len(foreign), min(share, 1.0), bool(share >= CONTAMINATED_FROM and share > 2.5 * spread)


# How often a sample lacks an allele of another: one person's by somatic change, two people's by inheritance.
_LACKED_BY_SAME, _LACKED_BY_OTHER = 0.05, 0.55
_ABSENT_SHARE, _PRESENT_SHARE = 0.03, 0.1
_MATCH_ODDS, _MISMATCH_ODDS = 1e3, 1e5
_PAIRS = dict.fromkeys(("patient", "sample_id", "other_sample", "identity"), pl.String)
_SAMPLES = dict.fromkeys(("sample_id", "patient", "identity", "reason"), pl.String)


@dataclass(frozen=True)
class Identity:
    """`identity` is `match`, `mismatch`, or null for not assessed.

    `pairs` has a row for each two samples of a patient. `samples` has each one's `identity` with its `reason`, and
    its `contamination`. Report both, as the tables `identity_pairs` and `identity_samples`: findings follow from them.
    """

    pairs: pl.DataFrame
    samples: pl.DataFrame

    @property
    def mismatched(self) -> dict[str, str]:
        """The samples that cannot be trusted to be their patient's, each with a sentence."""
        return dict(self.samples.filter(identity="mismatch").select("sample_id", "reason").rows())

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {"identity_pairs": self.pairs, "identity_samples": self.samples}


def check_identity(
    alignments: Mapping[str, Sequence[DataFile]],
    patients: Mapping[str, str],
    reference: Reference | None,
    *,
    cache: Path,
    ignored: pl.DataFrame | None = None,
) -> Identity:
    """For the samples of `patients` that have `alignments`. Pass all patients at once: others show where people differ.

    `ignored` has the chrom and pos of somatic variants. A file that cannot be read leaves its sample not assessed.
    """
    members = defaultdict(list)
    for sample in filter(alignments.get, patients):
        members[patients[sample]].append(sample)
    tables, faults = _count(alignments, members, reference, cache)
    counts, known_bases = polymorphic_counts(list(tables.values()), ignored)
    own = dict(zip(tables, counts, strict=True))
    rows = [
        (patient, one, other, *compare_genotypes(own[one], own[other]))
        for patient, samples in members.items()
        for one, other in combinations(filter(own.__contains__, samples), 2)
    ]
    pairs = pl.DataFrame(rows, _PAIRS | {"sites": pl.Int64, "concordance": pl.Float64}, orient="row")
    verdicts = [
        (sample, patient, *((None, faults[sample]) if sample in faults else _verdict(sample, samples, pairs)))
        for patient, samples in members.items()
        for sample in samples
    ]
    people = [f"{s} alone" if verdict == "mismatch" else f"{p} patient" for s, p, verdict, _ in verdicts if s in own]
    foreign = estimate_contamination(counts, known_bases, people).with_columns(
        sample_id=pl.Series(list(own), dtype=pl.String)
    )
    listed = pl.DataFrame(verdicts, _SAMPLES, orient="row")
    return Identity(pairs, listed.join(foreign, on="sample_id", how="left", maintain_order="left"))


def compare_genotypes(one: NDArray, other: NDArray) -> tuple[str | None, int, float | None]:
    """The verdict, the sites that it rests on, and the share of them that agree. Counts are by site and base.

    A tumour gains or loses alleles, so that one sample may lack those of the other. Two people both lack some.
    """
    depths = [counts.sum(axis=1, keepdims=True) for counts in (one, other)]
    is_deep = (np.minimum(*depths) >= MIN_DEPTH).ravel()
    shares = [counts[is_deep] / depth[is_deep] for counts, depth in zip((one, other), depths, strict=True)]
    evidence, agreeing, differing = [], np.zeros(is_deep.sum(), bool), np.zeros(is_deep.sum(), bool)
    for own, others in (shares, shares[::-1]):
        carried = own >= MIN_ALLELE_SHARE
        least = np.where(carried, others, 1).min(axis=1)
        lacked, kept = least <= _ABSENT_SHARE, (carried.sum(axis=1) == 2) & (least >= _PRESENT_SHARE)
        evidence.append(
            lacked.sum() * math.log(_LACKED_BY_OTHER / _LACKED_BY_SAME)
            + kept.sum() * math.log((1 - _LACKED_BY_OTHER) / (1 - _LACKED_BY_SAME))
        )
        agreeing, differing = agreeing | kept, differing | lacked
    sites = int((agreeing | differing).sum())
    verdict = "match" if min(evidence) <= -math.log(_MATCH_ODDS) else None
    if min(evidence) > 0 and sum(evidence) >= math.log(_MISMATCH_ODDS):
        verdict = "mismatch"
    return verdict, sites, 1 - int(differing.sum()) / sites if sites else None


def _count(
    alignments: Mapping[str, Sequence[DataFile]],
    members: Mapping[str, list[str]],
    reference: Reference | None,
    cache: Path,
) -> tuple[dict[str, Path], dict[str, str]]:
    """Each sample's base counts, or why it has none."""
    everyone = [sample for samples in members.values() for sample in samples]
    windows = dict(map_samples(lambda sample: deep_windows(alignments[sample], cache), everyone))
    patient_of = {sample: patient for patient, samples in members.items() for sample in samples}

    @lru_cache(maxsize=16)  # a patient's samples follow each other
    def positions(patient: str) -> dict[str, NDArray[np.int64]]:
        return choose_positions(
            [own for sample in members[patient] if isinstance(own := windows[sample], pl.DataFrame)]
        )

    def count(sample: str) -> Path:
        if isinstance(fault := windows[sample], InputError):
            raise fault
        return count_bases(alignments[sample], positions(patient_of[sample]), reference, cache)

    found = dict(map_samples(count, everyone))
    faults = {sample: str(own) for sample, own in found.items() if isinstance(own, InputError)}
    return {sample: own for sample, own in found.items() if isinstance(own, Path)}, faults


def _verdict(sample: str, samples: list[str], pairs: pl.DataFrame) -> tuple[str | None, str | None]:
    """A sample stays its patient's only if more samples agree with it than differ, itself included."""
    own = pairs.filter((pl.col("sample_id") == sample) | (pl.col("other_sample") == sample))
    partners = defaultdict(list)
    for one, other, identity in own.select("sample_id", "other_sample", "identity").rows():
        partners[identity].append(other if one == sample else one)
    if len(partners["mismatch"]) > len(partners["match"]):
        return "mismatch", f"The genotypes of {sample} are not those of {listing(partners['mismatch'])}."
    if partners["match"]:
        return "match", None
    if len(samples) == 1:
        return None, "Its patient has no other reads."
    return None, f"Too few variable sites have {MIN_DEPTH} molecules in it and in its patient's other samples."
