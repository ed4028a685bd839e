"""Molecule counts from a pysam pileup, written from the documented rules."""

from collections import Counter, defaultdict

import pysam


def pileup_counts(path, chrom, pos):
    """Molecules by base at a 1-based position, in a file whose reads are unclipped pairs."""
    by_ends = defaultdict(lambda: defaultdict(lambda: defaultdict(set)))
    with pysam.AlignmentFile(str(path)) as reads:
        options = {"truncate": True, "max_depth": 10**7, "min_base_quality": 0, "ignore_overlaps": False}
        for column in reads.pileup(chrom, pos - 1, pos, stepper="nofilter", **options):
            for seen in column.pileups:
                read, at = seen.alignment, seen.query_position
                if read.flag & 0xB04 or read.mapping_quality < 20:
                    continue
                ends = min(read.reference_start, read.next_reference_start), abs(read.template_length)
                bases = by_ends[ends][read.get_tag("RX") if read.has_tag("RX") else ""]
                bases = bases[read.query_name, read.is_reverse == read.is_read1]
                if at is not None and read.query_qualities[at] >= 20:
                    bases.add(read.query_sequence[at])
    calls = Counter(_consensus(pairs) for families in by_ends.values() for pairs in _merge_umis(families))
    return Counter({base: count for base, count in calls.items() if base})


def _merge_umis(families):
    molecules = {}
    for umi in sorted(families, key=lambda umi: -len(families[umi])):
        near = (known for known in molecules if sum(a != b for a, b in zip(known, umi, strict=True)) == 1)
        parent = next((known for known in near if len(families[known]) >= 2 * len(families[umi]) - 1), umi)
        molecules.setdefault(parent, {}).update(families[umi])
    return molecules.values()


def _consensus(pairs):
    strands = defaultdict(Counter)
    for (_, strand), bases in pairs.items():
        if len(bases) == 1:
            strands[strand].update(bases)
    calls = set()
    for votes in strands.values():
        base, count = votes.most_common(1)[0]
        calls.add(base if 4 * count >= 3 * votes.total() else None)
    return calls.pop() if len(calls) == 1 else None
