"""GC weights against a planted bias and against a count of every position of the genome."""

import nucleosome_oracles as oracle
import numpy as np
import polars as pl
import pytest
from nucleosome_oracles import fragment_rows, measure, write_bed, write_sites

SIZE, SEQUENCED = 1_500_000, 1_200_000
SITES = [("chr1", at, "+-"[at // 10_000 % 2]) for at in range(10_000, SEQUENCED - 9000, 10_000)]
AMBIGUOUS = 300_500


def planted_bias(lengths, gc):
    """Short fragments prefer GC, and long ones AT."""
    return np.exp(np.where(lengths < 150, 4, -3) * (gc - 0.45))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The sites are rich in GC, and the genome's unsequenced end is poor in it."""
    folder, rng = tmp_path_factory.mktemp("gc"), np.random.default_rng(3)
    richness = rng.uniform(0.3, 0.6, SIZE // 250).repeat(250)
    richness[abs((np.arange(SIZE) + 5000) % 10_000 - 5000) < 300] = 0.62
    richness[SEQUENCED:] = 0.25
    is_gc = rng.random(SIZE) < richness
    letters = np.frombuffer(b"ATGC", np.uint8)[2 * is_gc + rng.integers(0, 2, SIZE)]
    letters[AMBIGUOUS : AMBIGUOUS + 3] = list(b"RYM")
    (folder / "genome.fa").write_bytes(b">chr1\n" + letters.tobytes() + b"\n")
    totals = np.append(0, is_gc.cumsum())
    starts = rng.integers(0, SEQUENCED - 200, 500_000)
    lengths = rng.choice([*range(120, 126), *range(165, 171)], len(starts))
    is_kept = rng.random(len(starts)) * 3.4 < planted_bias(
        lengths, (totals[starts + lengths] - totals[starts]) / lengths
    )
    rows = fragment_rows(rng, (starts + lengths // 2)[is_kept], lengths=lengths[is_kept])
    _, table = measure(
        write_bed(folder / "a.frag.tsv", rows),
        folder,
        reference=folder / "genome.fa",
        cache=folder,
        tss=write_sites(folder / "tss.bed", SITES),
        export="fragments",
        min_mapq=20,
    )
    columns = ["chrom", "start", "end", "name", "mapq", "strand", "weight"]
    exported = pl.read_csv(
        folder / "out/fragments.bed.gz", separator="\t", has_header=False, new_columns=columns, null_values="NA"
    )
    return folder, rows, totals, table, exported


def test_weights_undo_a_planted_bias_at_each_length(library):
    _, _, totals, _, exported = library
    starts, ends, weights = exported.drop_nulls().select("start", "end", "weight").to_numpy().T
    gc = (totals[ends.astype(int)] - totals[starts.astype(int)]) / (ends - starts)
    for own in (ends - starts < 150, ends - starts >= 150):
        assert weights[own].mean() == pytest.approx(1, abs=0.01)
        undone = (weights * planted_bias(ends - starts, gc))[own]
        assert undone.std() / undone.mean() < 0.05 < 0.25 < weights[own].std()


def test_the_bias_is_what_counting_every_position_gives(library):
    _, rows, totals, table, _ = library

    def share_near(percents, percent):
        return np.mean(abs(np.floor(np.array(percents) + 0.5) - percent) <= 1)

    seen = [100 * (totals[end] - totals[start]) / (end - start) for _, start, end, _, _ in rows if end - start > 150]
    held = np.concatenate([100 * (totals[n:SEQUENCED] - totals[: SEQUENCED - n]) / n for n in range(165, 171)])
    bias = dict(table("gc_bias").filter(length=167).select("gc_percent", "bias").rows())
    for percent in (30, 45, 60):
        assert bias[percent] == pytest.approx(share_near(seen, percent) / share_near(held, percent), rel=0.03)


def test_a_fragment_over_an_ambiguous_base_has_no_weight(library):
    """Griffin's issue 3."""
    exported = library[-1]
    touches = (exported["start"] < AMBIGUOUS + 3) & (exported["end"] > AMBIGUOUS)
    assert touches.sum() > 5 and exported["weight"].is_null().equals(touches)


def test_the_weighted_profile_follows_its_definition_and_loses_the_false_footprint(library):
    _, rows, _, table, exported = library
    weights = {(start, end): weight or 0 for start, end, weight in exported.select("start", "end", "weight").rows()}
    expected = oracle.griffin_profile(
        rows, SITES, lambda row: weights[row[1:3]], lambda at: (at >= AMBIGUOUS) & (at < AMBIGUOUS + 3)
    )
    np.testing.assert_allclose(table("nucleosome_profiles")["coverage"], expected, rtol=1e-4)
    (found,) = table("site_summary").to_dicts()
    assert found["central_coverage_uncorrected"] > 1.15 and found["central_coverage"] == pytest.approx(1, abs=0.07)


def test_an_uncorrected_value_never_stands_for_a_corrected_one(library, tmp_path):
    folder, rows, *_ = library
    reads = write_bed(tmp_path / "a.frag.tsv", rows[::20])
    summary, table = measure(reads, tmp_path, reference=folder / "genome.fa", tss=folder / "tss.bed")
    (found,) = table("site_summary").to_dicts()
    assert found["central_coverage"] is summary.measures["promoter_coverage"] is summary.measures["gc_bias"] is None
    assert found["central_coverage_uncorrected"] and found["not_assessed"] == "too few fragments to estimate GC bias"
