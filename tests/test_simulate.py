"""The simulator against py2bit, pysam and its own stated truth."""

import csv
import gzip
import struct
from collections import Counter, defaultdict

import numpy as np
import py2bit
import pysam
import pytest
from scipy import stats

from lb_assets.simulate import cohort
from lb_assets.simulate.bam import write_bam
from lb_assets.simulate.fragments import Plasma, draw_fragments, resequence, write_fragment_file
from lb_assets.simulate.plasma import simulate_genome, write_fasta

LENGTHS = {"chr1": 6_000_001, "chr2": 2_000_002, "chrX": 1_000_003, "chrY": 500_000, "scrap": 37}
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("genome") / "genome.2bit"
    simulate_genome(path, LENGTHS, seed=1)
    return path


@pytest.fixture(scope="module")
def sequences(reference):
    with py2bit.open(str(reference)) as genome:
        return {name: genome.sequence(name) for name in genome.chroms()}


@pytest.fixture(scope="module")
def healthy(reference):
    return draw(reference)


@pytest.fixture(scope="module")
def library(reference):
    return draw(reference, fragments=12_000, duplicate_rate=0.1, low_mapq_rate=0.2, sex="male")


def draw(reference, *, fragments=100_000, donor=1, seed=1, **options):
    return draw_fragments(reference, Plasma(fragments, donor, **options), seed=seed)


def intervals(fragments):
    names = [fragments.contig_names[index] for index in fragments.contig]
    return list(zip(names, fragments.start.tolist(), fragments.end.tolist(), strict=True))


def end_motifs(fragments, sequences):
    motifs = Counter()
    for name, start, end in intervals(fragments):
        motifs[sequences[name][start : start + 4]] += 1
        motifs[sequences[name][end - 4 : end].translate(COMPLEMENT)[::-1]] += 1
    return motifs


def cc_share(fragments, sequences):
    motifs = end_motifs(fragments, sequences)
    return sum(count for motif, count in motifs.items() if motif.startswith("CC")) / motifs.total()


def gc_content(sequence):
    return (sequence.count("G") + sequence.count("C")) / len(sequence)


def read_pairs(path):
    pairs = defaultdict(list)
    with pysam.AlignmentFile(path) as bam:
        for read in bam:
            pairs[read.query_name].append(read)
    return [sorted(pair, key=lambda read: read.is_reverse) for pair in pairs.values()]


def test_genome_has_gaps_and_isochores(sequences):
    assert {name: len(sequence) for name, sequence in sequences.items()} == LENGTHS
    chr1 = sequences["chr1"]
    assert chr1[0] == chr1[len(chr1) // 2] == chr1[-1] == "N"
    windows = [chr1[start : start + 100_000] for start in range(0, 6_000_000, 100_000)]
    gc = [gc_content(window) for window in windows if "N" not in window]
    assert 0.34 < min(gc) < max(gc) - 0.08 < 0.51
    assert np.corrcoef(gc[:-1], gc[1:])[0, 1] > 0.5


def test_fasta_holds_the_same_genome(reference, sequences, tmp_path):
    write_fasta(reference, tmp_path / "genome.fa")
    with pysam.FastaFile(str(tmp_path / "genome.fa")) as fasta:
        assert {name: fasta.fetch(name) for name in fasta.references} == sequences


def test_healthy_lengths_look_like_plasma(healthy):
    shares = np.bincount(healthy.length, minlength=1001) / len(healthy)
    assert len(shares) == 1001
    assert shares.argmax() in (166, 167)
    assert shares[:151].sum() == pytest.approx(0.14, abs=0.02)
    assert shares[260:450].sum() == pytest.approx(0.1, abs=0.025)
    assert shares[330:350].sum() > 3 * shares[250:270].sum()
    assert shares[[102, 112, 122, 133]].sum() > 1.5 * shares[[97, 107, 117, 127]].sum()


def test_ends_prefer_cc_and_avoid_gaps(healthy, sequences):
    motifs = end_motifs(healthy, sequences)
    assert motifs.most_common(1)[0][0].startswith("CC")
    assert stats.entropy(list(motifs.values()), base=256) == pytest.approx(0.95, abs=0.01)
    assert not any("N" in sequences[name][start:end] for name, start, end in intervals(healthy))


def test_tumour_dna_is_short_poor_in_cc_and_gained_in_the_named_regions(reference, healthy, sequences):
    cancer = draw(reference, tumour_fraction=0.3)
    assert np.mean(cancer.length <= 150) > np.mean(healthy.length <= 150) + 0.06
    assert cc_share(cancer, sequences) < cc_share(healthy, sequences) - 0.01
    ((name, start, end),) = [region for region in cancer.tumour_regions if region.contig == "chr1"]
    inside = [sum(c == name and start <= s < end for c, s, _ in intervals(f)) for f in (cancer, healthy)]
    assert inside[0] > 1.25 * inside[1]
    assert healthy.tumour_regions == ()


def test_genomic_dna_is_long_and_has_no_motif(reference, sequences):
    genomic = draw(reference, fragments=20_000, gdna_fraction=1.0)
    low, median, high = np.percentile(genomic.length, [1, 50, 99])
    assert 150 < low < 350 < median < 500 < high < 900
    assert cc_share(genomic, sequences) < 0.06


@pytest.mark.parametrize(("sex", "x", "y"), [("female", 1, 0), ("male", 0.5, 0.5)])
def test_sex_sets_the_depth_of_x_and_y(reference, sex, x, y):
    depth = np.bincount(draw(reference, sex=sex).contig, minlength=5) / list(LENGTHS.values())
    assert depth[2:4] / depth[0] == pytest.approx([x, y], abs=0.04)


def test_gc_bias_is_steeper_for_short_fragments(reference, healthy, sequences):
    def mean_gc(fragments):
        gc = np.array([gc_content(sequences[name][start:end]) for name, start, end in intervals(fragments)])
        return np.array([gc[fragments.length <= 150].mean(), gc[fragments.length > 150].mean()])

    short, long = mean_gc(draw(reference, gc_bias=1.0)) - mean_gc(healthy)
    assert short > 2 * long > 0.005


def test_draws_of_one_donor_resemble_each_other(reference):
    draws = [[draw(reference, fragments=30_000, donor=d, seed=s) for s in (1, 2)] for d in range(6)]
    assert stats.f_oneway(*[[np.mean(f.length <= 150) for f in pair] for pair in draws]).pvalue < 0.01


def test_molecules_stay_distinct_on_a_crowded_genome(tmp_path):
    simulate_genome(tmp_path / "tiny.2bit", {"1": 5_000}, seed=1)
    fragments = draw(tmp_path / "tiny.2bit", fragments=20_000, duplicate_rate=0.5)
    assert len(fragments) == 30_000
    assert len(set(zip(intervals(fragments), fragments.read1_reverse, strict=True))) == 20_000
    assert fragments.passing.sum() == 20_000


def test_impossible_requests_are_refused(library, tmp_path):
    simulate_genome(tmp_path / "tiny.2bit", {"1": 500}, seed=1)
    with pytest.raises(ValueError, match="no stretch"):
        draw(tmp_path / "tiny.2bit")
    with pytest.raises(ValueError, match="not drawn from"):
        write_bam(tmp_path / "a.bam", tmp_path / "tiny.2bit", library, sample="A", seed=1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        Plasma(10, 1, tumour_fraction=30)


def test_resequencing_sees_a_share_of_the_same_molecules(library):
    again = resequence(library, 0.4, seed=2)
    assert set(intervals(again)) < set(intervals(library))
    assert again.passing.sum() == pytest.approx(0.4 * 12_000, rel=0.05)


@pytest.mark.parametrize("read_length", [75, 150])
def test_bam_pairs_give_the_truth(reference, library, sequences, tmp_path, read_length):
    write_bam(tmp_path / "a.bam", reference, library, sample="A", seed=1, read_length=read_length)
    pysam.index(str(tmp_path / "a.bam"))  # fails on unsorted records
    found, mismatches = [], 0
    for left, right in read_pairs(tmp_path / "a.bam"):
        interval = (left.reference_name, left.reference_start, right.reference_end)
        mapq = [read.mapping_quality for read in ((left, right) if left.is_read1 else (right, left))]
        found.append((interval, *mapq, right.is_read1, left.is_duplicate))
        assert left.template_length == -right.template_length == interval[2] - interval[1]
        assert left.is_proper_pair == right.is_proper_pair == (left.template_length <= 290)
        assert left.flag ^ right.flag == 0xF0
        assert left.query_alignment_start == 0 and right.query_alignment_end == read_length
        for read, mate in ((left, right), (right, left)):
            assert (read.next_reference_start, read.get_tag("MC")) == (mate.reference_start, mate.cigarstring)
            expected = sequences[read.reference_name][read.reference_start : read.reference_end]
            assert read.get_reference_sequence().upper() == expected
            assert sum(map(str.__ne__, read.query_alignment_sequence, expected)) == read.get_tag("NM")
            mismatches += read.get_tag("NM")
    columns = (library.mapq1, library.mapq2, library.read1_reverse, library.is_duplicate)
    assert sorted(found) == sorted(zip(intervals(library), *columns, strict=True))
    assert sum(min(one, two) >= 30 and not duplicate for _, one, two, _, duplicate in found) == 12_000
    assert 0.0005 < mismatches / (2 * len(found) * read_length) < 0.005


def test_bam_is_what_htslib_would_write(reference, library, tmp_path):
    ours, theirs = tmp_path / "ours.bam", tmp_path / "theirs.bam"
    write_bam(ours, reference, library, sample="A", seed=1)
    write_bam(tmp_path / "threads.bam", reference, library, sample="A", seed=1, threads=3)
    data = ours.read_bytes()
    assert data == (tmp_path / "threads.bam").read_bytes()
    assert 65 < len(data) / (2 * len(library)) < 105

    with pysam.AlignmentFile(ours) as bam, pysam.AlignmentFile(theirs, "wb0", template=bam) as copy:
        record_starts = {bam.tell()}
        for read in bam:
            copy.write(pysam.AlignedSegment.fromstring(read.to_string(), bam.header))  # recomputes the bin
            record_starts.add(bam.tell())
    assert gzip.decompress(data) == gzip.decompress(theirs.read_bytes())
    offset = 0
    while (offset := offset + struct.unpack_from("<H", data, offset + 16)[0] + 1) < len(data):
        assert offset << 16 in record_starts


@pytest.mark.parametrize("umi", ["tag", "name"])
def test_unmarked_copies_share_their_umi(reference, library, tmp_path, umi):
    path = tmp_path / "a.bam"
    write_bam(path, reference, library, sample="A", seed=1, mark_duplicates=False, umi=umi, read_group="L1")
    header = pysam.view("-H", "--no-PG", str(path))
    assert "ID:L1\tSM:A" in header and "samblaster" not in header
    molecules = set()
    for left, _ in read_pairs(path):
        assert not left.is_duplicate and left.get_tag("RG") == "L1"
        barcode = left.get_tag("RX") if umi == "tag" else left.query_name.split(":")[7]
        molecules.add((barcode, left.reference_id, left.reference_start, left.template_length, left.is_read1))
    assert len(molecules) == np.sum(~library.is_duplicate)
    assert len({barcode for barcode, *_ in molecules}) > 10_000


@pytest.mark.parametrize(("name", "layout"), [("a.frag.gz", "five"), ("a.bed", "bed6"), ("a.bed.gz", "bed3")])
def test_fragment_files_give_the_truth(library, tmp_path, name, layout):
    write_fragment_file(tmp_path / name, library, layout=layout)
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rt") as handle:
        rows = list(csv.reader(handle, delimiter="\t"))
    assert {len(row) for row in rows} == {{"five": 5, "bed6": 6, "bed3": 3}[layout]}
    passing = [(row[0], int(row[1]), int(row[2])) for row in rows if layout == "bed3" or int(row[-2]) >= 30]
    assert passing == intervals(library.select(library.passing))
    assert len(rows) == (12_000 if layout == "bed3" else 14_400)


def test_an_empty_library_gives_valid_files(reference, tmp_path):
    nothing = draw(reference, fragments=0)
    write_bam(tmp_path / "a.bam", reference, nothing, sample="A", seed=1)
    write_fragment_file(tmp_path / "a.frag.gz", nothing)
    assert read_pairs(tmp_path / "a.bam") == []
    assert gzip.decompress((tmp_path / "a.frag.gz").read_bytes()) == b""


def fragment_lengths(path):
    if path.suffix == ".bam":
        with pysam.AlignmentFile(path) as bam:
            return np.array([read.template_length for read in bam if read.template_length > 0])
    return np.diff(np.loadtxt(path, int, usecols=(1, 2))).ravel()


def test_demo_is_balanced_and_holds_a_clear_effect(tmp_path):
    cohort.simulate_cases_and_controls(tmp_path)
    sheet = list(csv.DictReader((tmp_path / "samples.csv").read_text().splitlines()))
    assert list(Counter((row["group"], row["sex"], row["batch"]) for row in sheet).values()) == [3] * 8
    assert len(list(tmp_path.glob("*.bam"))) == 4
    short, ages, contaminated = defaultdict(list), defaultdict(list), []
    for row in sheet:
        (path,) = tmp_path.glob(f"{row['sample_id']}.*")
        lengths = fragment_lengths(path)
        short[row["group"]].append(np.mean(lengths <= 150))
        ages[row["group"]].append(int(row["age"]))
        if np.mean(lengths > 450) > 0.1:
            contaminated.append((row["sample_id"], row["group"]))
    assert stats.ttest_ind(short["cancer"], short["healthy"], alternative="greater").pvalue < 1e-5
    assert stats.ttest_ind(*ages.values()).pvalue > 0.5
    assert contaminated == [(cohort.CONTAMINATED_SAMPLE, "healthy")]
