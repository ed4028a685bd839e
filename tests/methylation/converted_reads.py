"""Reads that carry methylation, written with pysam, and their counts by CpG from pysam's own alignment of each."""

import random
from array import array
from collections import Counter, defaultdict

import polars as pl
import pysam

from lb_agent import measure_methylation

UNFILTERED = {"trim_ends": 0, "keep_calls": "duplicates,unconverted,variants"}
STRAND_TAGS = {
    "bismark": lambda bottom: [("XM", "." * 40), ("XG", "GA" if bottom else "CT")],
    "bwa-meth": lambda bottom: [("NM", 1), ("YD", "r" if bottom else "f")],
    "biscuit": lambda bottom: [("YD", "r" if bottom else "f", "A")],
    "none": lambda bottom: [],
}


def random_genome(rng, **lengths):
    return {name: "".join(rng.choices("ACGT", k=length)) for name, length in lengths.items()}


def write_genome(path, genome):
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in genome.items()))
    return path


def cpgs(bases):
    return [at for at in range(len(bases) - 1) if bases[at : at + 2] == "CG"]


def molecule(bases, start, end, bottom, is_methylated, *, stays=lambda: False, taps=False):
    """The converted strand, as the top strand spells it. `is_methylated` is asked about the C of each CpG."""
    letters = list(bases[start:end])
    for at in range(start, end):
        if bases[at] == "CG"[bottom]:
            is_cpg = at >= bottom and bases[at - bottom : at - bottom + 2] == "CG"
            is_modified = is_cpg and is_methylated(at - bottom)
            if is_modified if taps else not (is_modified or stays()):
                letters[at - start] = "TA"[bottom]
    return "".join(letters)


def record(name, flag, contig, position, letters, cigar=None, *, tags=(), qualities=None, mapq=60):
    read = pysam.AlignedSegment()
    read.query_name, read.flag, read.reference_id, read.reference_start = name, flag, contig, position
    read.query_sequence, read.cigartuples, read.mapping_quality = letters, cigar or [(0, len(letters))], mapq
    read.query_qualities = array("B", qualities or [37] * len(letters))
    for tag in tags:
        read.set_tag(*tag)
    return read


def roughened(rng, letters):
    """The bases with errors, indels and clips, and their CIGAR and qualities."""
    cigar, read, at = [], [], 0
    while at < len(letters):
        length = min(rng.randint(1, 50), len(letters) - at)
        read += [rng.choice("ACGTN") if rng.random() < 0.02 else base for base in letters[at : at + length]]
        cigar.append((0, length))
        at, size = at + length, rng.randint(1, 3)
        if at + size < len(letters):
            cigar.append((kind := rng.choice([1, 2, 3]), size))
            read += rng.choices("ACGT", k=size) * (kind == 1)
            at += size * (kind != 1)
    before, after = rng.choice([0, 0, 1, 6]), rng.choice([0, 0, 3])
    cigar = [(4, before), *cigar, (4, after)]
    read = [*rng.choices("ACGT", k=before), *read, *rng.choices("ACGT", k=after)]
    return "".join(read), [step for step in cigar if step[1]], rng.choices([2, 7, 11, 25, 37, 37, 37], k=len(read))


def pair(name, contig, start, letters, first_is_reverse, *, length=75, tags=(), rng=None):
    """Two mates. With `rng` they are rough."""
    mates = []
    for is_reverse in (False, True):
        own = letters[-length:] if is_reverse else letters[:length]
        position = start + (len(letters) - len(own)) * is_reverse
        own, cigar, qualities = roughened(rng, own) if rng else (own, None, None)
        flag = 3 | (16 if is_reverse else 32) | (64 if is_reverse == first_is_reverse else 128)
        mates.append(record(name, flag, contig, position, own, cigar, tags=tags, qualities=qualities))
    for read, mate in (mates, mates[::-1]):
        read.next_reference_id, read.next_reference_start = contig, mate.reference_start
    return mates


def library(genome, fragments, is_methylated, *, seed=0, aligner="bwa-meth", lengths=(120, 200), **conversion):
    """Directional pairs. `is_methylated` is given the generator, the contig, the CpG and the molecule."""
    rng, reads, names = random.Random(seed), [], list(genome)
    for number in range(fragments):
        name, length = rng.choices(names, [len(bases) for bases in genome.values()])[0], rng.randint(*lengths)
        start, bottom = rng.randrange(len(genome[name]) - length), rng.random() < 0.5
        place = start, start + length, bottom
        letters = molecule(genome[name], *place, lambda at, n=name, p=place: is_methylated(rng, n, at, p), **conversion)
        reads += pair(
            f"r{number}", names.index(name), start, letters, bottom, length=100, tags=STRAND_TAGS[aligner](bottom)
        )
    return reads


def write_reads(path, genome, reads, *, is_sorted=True, reference=None):
    header = {"HD": {"VN": "1.6"}, "SQ": [{"SN": name, "LN": len(bases)} for name, bases in genome.items()]}
    mode = {".bam": "wb", ".sam": "w", ".cram": "wc"}[path.suffix]
    with pysam.AlignmentFile(path, mode, header=header, reference_filename=reference and str(reference)) as handle:
        for read in sorted(reads, key=lambda r: (r.reference_id, r.reference_start)) if is_sorted else reads:
            handle.write(read)
    return path


def measure(folder, genome, reads, name="S.bam", **options):
    reference = write_genome(folder / "genome.fa", genome)
    path = write_reads(folder / name, genome, reads, is_sorted=options.pop("is_sorted", True), reference=reference)
    return measure_methylation(path, folder / "out", reference=reference, cache=folder / "cache", **options)


def counts_in(folder):
    rows = pl.read_parquet(folder / "cpg.parquet").select("chrom", "start", "methylated", "unmethylated").rows()
    return {(chrom, start): (methylated, unmethylated) for chrom, start, methylated, unmethylated in rows}


def _as_counts(calls):
    return {site: (calls[site, True], calls[site, False]) for site, _ in list(calls)}


def converted_counts(genome, reads, strands, *, taps=False, least_quality=5):
    """Mates that agree count once with the better quality; others with the better base and the difference."""
    names, seen, calls = list(genome), defaultdict(list), Counter()
    for read in reads:
        name, bottom = names[read.reference_id], strands[read.query_name]
        for index, at in read.get_aligned_pairs(matches_only=True):
            if at >= bottom and genome[name][at - bottom : at - bottom + 2] == "CG":
                seen[read.query_name, name, at - bottom].append(
                    (read.query_qualities[index], read.query_sequence[index])
                )
    for (read_name, *site), bases in seen.items():
        (quality, base), *others = sorted(bases, reverse=True)
        quality -= sum(own for own, other in others if other != base)
        kept, changed = "GA" if strands[read_name] else "CT"
        if quality >= least_quality and base in (kept, changed):
            calls[tuple(site), (base == kept) != taps] += 1
    return _as_counts(calls)


def tagged_counts(genome, reads, *, implicit):
    """From htslib's reading of the tags: the likeliest of 5mC, 5hmC and neither, at each aligned CpG."""
    names, calls = list(genome), Counter()
    for read in reads:
        chances, bottom, name = defaultdict(dict), int(read.is_reverse), names[read.reference_id]
        for (base, _, code), listed in read.modified_bases.items():
            for index, likelihood in listed if base == "C" else ():
                chances[index][{27551: "m", 76792: "h"}.get(code, code)] = (likelihood + 0.5) / 256
        for index, at in read.get_aligned_pairs(matches_only=True):
            is_cpg = at >= bottom and genome[name][at - bottom : at - bottom + 2] == "CG"
            if is_cpg and read.query_sequence[index] == "CG"[bottom] and (implicit or index in chances):
                own = chances[index] | {"none": 1 - sum(chances[index].values())}
                calls[(name, at - bottom), own.get("m", 0) == max(own.values())] += 1
    return _as_counts(calls)
