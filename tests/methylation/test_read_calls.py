"""Methylation calls from reads: against pysam and modkit, with what is filtered and what is refused."""

import random
from array import array

import polars as pl
import pytest
from click.testing import CliRunner
from converted_reads import (
    STRAND_TAGS,
    UNFILTERED,
    converted_counts,
    counts_in,
    cpgs,
    library,
    measure,
    molecule,
    pair,
    random_genome,
    record,
    roughened,
    tagged_counts,
    write_genome,
    write_reads,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from lb_agent import measure_file, measure_methylation
from lb_agent.cli import main
from lb_assets.errors import InputError
from lb_assets.formats import bgzf
from lb_assets.formats.alignments.chemistry import chemistry_of
from lb_assets.formats.methylation.sites import load_sites
from lb_assets.reads import call_store, sorting

GENOME = random_genome(random.Random(1), chr1=6000, chr2=3000)


def at_level(level):
    return lambda rng, *_: rng.random() < level


@settings(max_examples=24)
@given(
    seed=st.integers(0, 10**6),
    aligner=st.sampled_from(list(STRAND_TAGS)),
    taps=st.booleans(),
    paired=st.sampled_from([True, True, False]),
    is_sorted=st.booleans(),
)
def test_converted_reads_give_the_counts_of_pysam(tmp_path_factory, seed, aligner, taps, paired, is_sorted):
    rng, folder = random.Random(seed), tmp_path_factory.mktemp("calls")
    genome = {name: f"CG{bases}CG" for name, bases in random_genome(rng, chr1=5000, chr2=300).items()}
    reads, strands = [], {}
    for number in range(150):
        contig, length = int(number % 10 == 0), rng.randint(70, 220)
        bases = list(genome.values())[contig]
        start = rng.choice([0, len(bases) - length, *(rng.randrange(len(bases) - length) for _ in range(20))])
        strands[f"r{number}"] = bottom = rng.random() < 0.5
        letters = molecule(bases, start, start + length, bottom, lambda _: rng.random() < 0.6, taps=taps)
        first_is_reverse = bottom if taps and aligner == "none" else rng.random() < 0.5
        mates = pair(f"r{number}", contig, start, letters, first_is_reverse, tags=STRAND_TAGS[aligner](bottom), rng=rng)
        if not paired:
            mates = [mates[first_is_reverse]]
            mates[0].flag &= 16
        reads += mates
    rng.shuffle(reads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(call_store, "_FRAGMENTS_A_CHUNK", 16)
        patch.setattr(sorting, "CHUNK_FRAGMENTS", 64)
        patch.setattr(bgzf, "_CHUNK_BYTES", 1)
        measure(folder, genome, reads, is_sorted=is_sorted, chemistry="taps" if taps else None, workers=2, **UNFILTERED)
    assert counts_in(folder / "out") == converted_counts(genome, reads, strands, taps=taps)


def tagged_read(rng, name, genome, style, mode, *, length=None):
    bases = genome["chr1"]
    length = length or rng.randint(60, 1500)
    start, is_reverse = rng.randrange(len(bases) - length), rng.random() < 0.5
    letters, cigar, qualities = roughened(rng, bases[start : start + length])
    skips, skipped = [], 0
    for _ in range(letters.count("CG"[is_reverse])):
        skips, skipped = ([*skips, skipped], 0) if rng.random() < 0.7 else (skips, skipped + 1)
    methyl = [rng.randrange(256) for _ in skips]
    hydroxy = [rng.randrange(256 - own) for own in methyl]
    listed = mode + "".join(f",{skip}" for skip in skips) + ";"
    text, likelihoods = {
        "apart": (f"C+h{listed}C+m{listed}", hydroxy + methyl),
        "together": (f"C+mh{listed}", [own for both in zip(methyl, hydroxy, strict=True) for own in both]),
        "numbered": (f"A+a.,0;C+27551{listed}C+76792{listed}", [200, *methyl, *hydroxy]),
        "old": (f"C+m{listed}", methyl),
    }[style]
    names = ("Mm", "Ml") if style == "old" else ("MM", "ML")
    tags = zip(names, (text, array("B", likelihoods)), strict=True)
    return record(name, 16 * is_reverse, 0, start, letters, cigar, tags=tags, qualities=qualities)


@pytest.mark.parametrize("mode", ["", ".", "?"])
@pytest.mark.parametrize("style", ["apart", "together", "numbered", "old"])
def test_tags_give_the_counts_of_htslib(tmp_path, style, mode):
    rng = random.Random(style + mode)
    reads = [tagged_read(rng, f"r{number}", GENOME, style, mode) for number in range(40)]
    measure(tmp_path, GENOME, reads, **UNFILTERED)
    assert counts_in(tmp_path / "out") == tagged_counts(GENOME, reads, implicit=mode != "?")


def test_nanopore_reads_give_the_counts_of_modkit(shared_data, tmp_path):
    folder = shared_data / "methylation/modbam"
    options = ["--reference", folder / "CGI_ladder_3.6kb_ref.fa", "--min-mapq", 0, "--write", "bedmethyl,coverage"]
    command = ["methylation", folder / "bc_anchored_10_reads.sorted.bam", "--out", tmp_path, *options]
    assert CliRunner().invoke(main, list(map(str, command))).exit_code == 0
    ours, theirs = (
        [line.split()[:14] for line in path.read_text().splitlines()]
        for path in (tmp_path / "bc_anchored_10_reads.bedmethyl", next(folder.glob("*strand_combine.bed")))
    )
    assert ours == theirs
    of_5mc = {(row[0], int(row[1])): (int(row[11]), int(row[9]) - int(row[11])) for row in theirs if row[3] == "m"}
    assert counts_in(tmp_path) == of_5mc
    (again,) = load_sites(tmp_path / "bc_anchored_10_reads.bismark.cov").marks["5mC"].values()
    assert list(zip(again.start, again.methylated, strict=True)) == [(at, own[0]) for (_, at), own in of_5mc.items()]
    with pytest.raises(InputError, match="has the code m or h"):
        measure_methylation(folder / "bc_anchored_10_reads_old_tags.bam", tmp_path / "old", reference=options[1])


def with_marks(*texts, length=22):
    """A read of `ONE_CPG` for each MM tag, whose entries each list one base: 5mC as likely, and 5hmC as unlikely."""
    tags = (
        [("MM", text), ("ML", array("B", [250 if "m" in own else 1 for own in text.split(";")[:-1]]))] for text in texts
    )
    return [record(f"r{at}", 0, 0, 0, ONE_CPG["chr1"][: length + at], tags=own) for at, own in enumerate(tags)]


ONE_CPG = {"chr1": "ATTACG" + "ATTA" * 400}


@pytest.mark.parametrize(
    ("texts", "calls", "has_5hmc"),
    [
        (["C+m?,0;G-m?,0;"], 2, False),
        (["N+m?,4;"], 1, False),
        (["C+m?,0;C+h?,0;G-h?,0;"], 1, True),
        (["C+m?,0;C+h?,0;", "C+m?,0;"], 2, False),
    ],
)
def test_a_base_is_called_only_for_the_marks_that_it_was_examined_for(tmp_path, texts, calls, has_5hmc):
    found = measure(tmp_path, ONE_CPG, with_marks(*texts)).measures
    assert counts_in(tmp_path / "out") == {("chr1", 4): (calls, 0)}
    assert found["hydroxymethylation_level"] == (0 if has_5hmc else None)


def test_reads_of_which_only_some_were_examined_for_5mc_give_no_levels(tmp_path):
    with pytest.raises(InputError, match="only some of its reads"):
        measure(tmp_path, ONE_CPG, with_marks("C+m?,0;", "C+h?,0;"))


def test_reads_that_are_all_too_long_for_fragments_give_levels(tmp_path):
    rng, bases = random.Random(8), GENOME["chr1"]
    reads = [
        record(
            f"r{at}", 0, 0, at, molecule(bases, at, at + 3000, False, lambda _: True, stays=lambda: rng.random() < 0.01)
        )
        for at in range(20)
    ]
    found = measure(tmp_path, GENOME, reads, plot=True).measures
    assert (found["methylation_level"], found["unconverted_fraction"]) == (1, 0) and "fragments" not in found


def test_a_doubtful_tag_is_left_out_on_request(tmp_path):
    genome = {"chr1": "ATTACGATTACGATTACGATTA" * 3}
    tags = [("MM", "C+m?,0,0,0;"), ("ML", array("B", [250, 150, 5]))]
    measure(tmp_path, genome, [record("r", 0, 0, 0, genome["chr1"], tags=tags)], min_confidence=0.8)
    assert counts_in(tmp_path / "out") == {("chr1", 4): (1, 0), ("chr1", 16): (0, 1)}


@pytest.mark.parametrize("fault", ["hard clip", "stale length", "too many cytosines", "too few likelihoods"])
def test_tags_that_do_not_fit_give_no_levels(tmp_path, fault):
    rng = random.Random(2)
    reads = [tagged_read(rng, f"r{number}", GENOME, "apart", "?", length=200) for number in range(10)]
    if fault == "hard clip":
        reads[0].cigartuples = [(5, 20), *reads[0].cigartuples]
    elif fault == "stale length":
        reads[0].set_tag("MN", reads[0].query_length + 20)
    elif fault == "too many cytosines":
        reads[0].set_tag("MM", reads[0].get_tag("MM").replace(",0", ",900", 1))
    else:
        reads[0].set_tag("ML", reads[0].get_tag("ML")[:-1])
    with pytest.raises(InputError, match="tags of 1 of its 10 reads do not fit"):
        measure(tmp_path, GENOME, reads)
    assert not list((tmp_path / "out").iterdir())


def test_tags_that_were_rewritten_for_a_hard_clip_fit(tmp_path):
    read = tagged_read(random.Random(3), "r", GENOME, "apart", "?", length=400)
    expected = tagged_counts(GENOME, [read], implicit=False)
    read.cigartuples = [(5, 20), *read.cigartuples]
    read.set_tag("MN", read.query_length)
    measure(tmp_path, GENOME, [read])
    assert counts_in(tmp_path / "out") == expected


@pytest.fixture(scope="module")
def clean():
    return library(GENOME, 1500, at_level(0.7))


@pytest.mark.parametrize("name", ["S.sam", "S.cram"])
def test_every_format_gives_the_same_counts_and_the_measures_of_lb_fragments(tmp_path, clean, name):
    summary = measure(tmp_path, GENOME, clean)
    expected = counts_in(tmp_path / "out")
    alone = measure_file(tmp_path / "S.bam", tmp_path / "alone", reference=tmp_path / "genome.fa")
    assert alone.measures.items() <= summary.measures.items() and "lb methylation" in alone.notes[-1]
    assert summary.measures["methylation_level"] == pytest.approx(0.7, abs=0.02)
    assert (summary.measures["trimmed_5p"], summary.measures["trimmed_3p"]) == (0, 0)
    assert summary.measures["end_repair_loss"] == pytest.approx(0, abs=0.05)
    measure(tmp_path, GENOME, clean, name)
    assert counts_in(tmp_path / "out") == expected


def test_a_jagged_end_is_measured_and_trimmed_from_both_mates(tmp_path):
    def is_methylated(rng, _, at, place):
        start, end, bottom = place
        return (at + 1 - start if bottom else end - 1 - at) >= 15 and rng.random() < 0.8

    reads = library(GENOME, 3000, is_methylated, lengths=(90, 200))
    summary = measure(tmp_path, GENOME, reads, plot=True)
    found = summary.measures
    assert summary.notes[-1] == "Calls were left out within 15 bases of a molecule's 3' end."
    assert (found["trimmed_5p"], found["trimmed_3p"]) == (0, 15)
    assert found["end_repair_loss"] == pytest.approx(15 / 30, abs=0.03)
    assert found["methylation_level"] == pytest.approx(0.8, abs=0.01)
    assert {"methylation_bias", "methylation_by_length"} <= {path.stem for path in (tmp_path / "out").glob("*.png")}
    assert measure(tmp_path, GENOME, reads, trim_ends=0).measures["methylation_level"] < 0.74


def test_a_bias_at_the_start_of_short_single_reads_is_trimmed_there_alone(tmp_path):
    def is_methylated(rng, _, at, place):
        start, end, bottom = place
        return (end - 2 - at if bottom else at - start) >= 12 and rng.random() < 0.8

    reads = [read for read in library(GENOME, 4000, is_methylated, lengths=(36, 36)) if read.is_read1]
    for read in reads:
        read.flag &= 16
    found = measure(tmp_path, GENOME, reads).measures
    assert (found["trimmed_5p"], found["trimmed_3p"]) == (12, 0)
    assert found["methylation_level"] == pytest.approx(0.8, abs=0.02)


def test_the_filled_in_end_of_rrbs_does_not_cost_the_first_cpg(tmp_path):
    rng, bases, reads = random.Random(4), GENOME["chr1"], []
    cuts = [next(at for at in cpgs(bases) if at >= start) for start in range(0, 5500, 120)]
    for number in range(1000):
        piece, bottom = rng.randrange(len(cuts) - 1), rng.random() < 0.5
        start, last = cuts[piece : piece + 2]
        letters = molecule(bases, start, last + 2, bottom, lambda at, filled=(last, start)[bottom]: at != filled)
        reads += pair(f"r{number}", 0, start, letters, bottom, length=100)
    found = measure(tmp_path, GENOME, reads).measures
    assert (found["trimmed_5p"], found["trimmed_3p"], found["methylation_level"]) == (0, 2, 1)


def test_taps_reads_on_an_unknown_strand_give_no_levels(tmp_path):
    reads = library(GENOME, 400, at_level(0.7), aligner="none", taps=True)
    for read in reads[:400]:
        read.flag ^= 64 | 128
    with pytest.raises(InputError, match="not directional"):
        measure(tmp_path, GENOME, reads, chemistry="taps")


def test_a_spike_in_that_the_reference_lacks_and_too_few_calls_are_noted(tmp_path):
    genome = GENOME | random_genome(random.Random(5), phage_lambda=2000)
    path = write_reads(tmp_path / "S.bam", genome, library(genome, 100, at_level(0.7)))
    notes = " ".join(
        measure_methylation(path, tmp_path / "out", reference=write_genome(tmp_path / "g.fa", GENOME)).notes
    )
    assert "the reference lacks phage_lambda" in notes and "Too few calls to show a bias" in notes


def test_amplicons_are_not_taken_for_a_bias(tmp_path):
    rng, bases, reads = random.Random(4), GENOME["chr1"], []
    for number in range(1200):
        start = 500 * (number % 4)
        letters = molecule(bases, start, start + 150, False, lambda at: rng.random() < (0.9 if at % 500 < 110 else 0.1))
        reads += pair(f"r{number}", 0, start, letters, False, length=100)
    found = measure(tmp_path, GENOME, reads).measures
    assert (found["trimmed_5p"], found["trimmed_3p"], found["cpg_depth"]) == (0, 0, 300)


def test_copies_count_once_unless_the_fragments_were_cut_at_cpgs(tmp_path):
    bases = GENOME["chr1"]

    def depth(starts):
        places = [(start, molecule(bases, start, start + 90, False, lambda _: True)) for start in starts]
        reads = [
            r for start, letters in places for copy in "abc" for r in pair(f"{start}{copy}", 0, start, letters, False)
        ]
        summary = measure(tmp_path, GENOME, reads)
        return summary.measures["cpg_depth"], any("--keep-calls duplicates" in note for note in summary.notes)

    apart = [next(at for at in cpgs(bases) if at >= start) for start in range(100, 5500, 300)]
    assert (depth([start - 1 for start in apart]), depth(apart)) == ((1, True), (3, False))


def test_unconverted_fragments_are_dropped_and_controls_are_measured(tmp_path):
    genome = GENOME | random_genome(random.Random(5), **{"lambda": 2000, "pUC19": 1000})
    levels = {"lambda": 0, "pUC19": 0.95}
    reads = library(genome, 1500, lambda rng, name, *_: rng.random() < levels.get(name, 0))
    escaped = library(GENOME, 30, at_level(0), seed=1, stays=lambda: True)
    for read in escaped:
        read.query_name += "-escaped"
    found = measure(tmp_path, genome, reads + escaped).measures
    assert found["methylation_level"] == 0 and found["unconverted_fraction"] == pytest.approx(30 / 1530, abs=0.001)
    assert (found["conversion_basis"], found["conversion_rate"]) == ("lambda", 1)
    assert found["non_cpg_level"] == pytest.approx(30 / 1155, abs=0.005)
    assert found["methylated_control"] == pytest.approx(0.95, abs=0.02)
    assert measure(tmp_path, genome, reads + escaped, keep_calls="unconverted").measures["methylation_level"] > 0.02


def test_cpgs_that_are_variants_are_dropped(tmp_path):
    bases, sites = GENOME["chr1"], cpgs(GENOME["chr1"])
    lost_c, lost_g = sites[100], sites[200]
    other = bases[:lost_c] + "T" + bases[lost_c + 1 : lost_g + 1] + "A" + bases[lost_g + 2 :]
    reads = library({"chr1": bases}, 1000, at_level(1)) + library({"chr1": other}, 1000, at_level(1), seed=1)
    for number, read in enumerate(reads):
        read.query_name = f"r{number // 2}"
    measure(tmp_path, GENOME, reads, keep_calls="variants")
    every = counts_in(tmp_path / "out")
    measure(tmp_path, GENOME, reads)
    assert every.keys() - counts_in(tmp_path / "out").keys() == {("chr1", lost_c), ("chr1", lost_g)}


def test_short_fragments_have_their_own_level_which_is_no_bias_of_their_ends(tmp_path):
    reads = library(GENOME, 2500, lambda rng, _, at, place: rng.random() < (0.5 if place[1] - place[0] <= 150 else 0.8))
    found = measure(tmp_path, GENOME, reads).measures
    assert found["short_methylation_gap"] == pytest.approx(-0.3, abs=0.02)
    assert (found["trimmed_5p"], found["trimmed_3p"], found["end_repair_loss"]) == pytest.approx((0, 0, 0), abs=0.03)
    table = pl.read_csv(tmp_path / "out/methylation_by_length.tsv", separator="\t")
    assert table["calls"].sum() == sum(map(sum, counts_in(tmp_path / "out").values()))


@pytest.mark.parametrize(
    ("made", "options", "message"),
    [
        ({"stays": lambda rng=random.Random(6): rng.random() < 0.1}, {}, r"conversion failed, since only (89|90)\.\d%"),  # noqa: B008
        ({"stays": lambda: True}, {}, "conversion failed.*--chemistry taps"),
        ({"stays": lambda: True, "aligner": "none"}, {}, "shows no methylation"),
        ({"stays": lambda: True}, {"chemistry": "TAPS"}, "TAPS conversion failed"),
        ({}, {"chemistry": "taps"}, "Is it bisulfite"),
        ({}, {"chemistry": "tags"}, "no MM tag"),
        ({}, {"write": ["bigwig"]}, "--write takes"),
    ],
)
def test_reads_without_a_sound_conversion_give_no_levels(tmp_path, made, options, message):
    with pytest.raises(InputError, match=message):
        measure(tmp_path, GENOME, library(GENOME, 200, at_level(0.7), **made), **options)
    assert not (tmp_path / "out/cpg.parquet").exists()


def test_a_missing_or_wrong_reference_gives_no_levels(tmp_path, clean):
    path = write_reads(tmp_path / "S.bam", GENOME, clean)
    with pytest.raises(InputError, match="pass --reference"):
        measure_methylation(path, tmp_path / "out")
    for lengths, cause in (
        ({"chr1": 6000, "chr2": 3000}, "differ from it"),
        ({"chr1": 6000, "chr2": 3001}, "3,001 bp"),
    ):
        wrong = write_genome(tmp_path / f"{lengths['chr2']}.fa", random_genome(random.Random(9), **lengths))
        with pytest.raises(InputError, match=f"does not match.*{cause}"):
            measure_methylation(path, tmp_path / "out", reference=wrong)
    assert not (tmp_path / "out/cpg.parquet").exists()


@pytest.mark.parametrize("repeat", ["TAACCC", "TTAGGG", "A", "AT", "TTCCA"])
def test_repeats_at_the_start_of_a_plain_file_are_no_conversion(tmp_path, repeat):
    reads = [record(f"r{at}", 0, 0, at, (repeat * 100)[:100]) for at in range(50)]
    assert chemistry_of(write_reads(tmp_path / "S.bam", GENOME, reads), "bam", None) is None


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_pile_of_reads_at_the_start_does_not_decide_the_chemistry(tmp_path, is_converted):
    """An amplicon that is poor in C before plain reads, and a telomere before converted ones."""
    rng = random.Random(0)
    pile = ("TTTTAA" if is_converted else "TTGATGGTAT") * 17
    reads = [record(f"p{at}", 0, 0, 0, pile[:100], qualities=rng.choices([11, 37], k=100)) for at in range(3000)]
    reads += library(GENOME, 2000, at_level(0.7), aligner="none", stays=lambda: not is_converted)
    path = write_reads(tmp_path / "S.bam", GENOME, reads)
    assert chemistry_of(path, "bam", None) == ("bisulfite" if is_converted else None)
