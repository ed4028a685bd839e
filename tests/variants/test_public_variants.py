import csv
import gzip
from collections import Counter

import polars as pl
import pysam
import pytest
from cohorts import lb, read_tsv, summary

from lb_assets.assays.variants.contract import CH_GENES
from lb_assets.assays.variants.known_sites import with_genes
from lb_assets.formats.variants.variants import read_variants
from lb_assets.survey.readers import claim_file


def by_alleles(call, record, index):
    return call["AD"][0], call["AD"][index]


def by_base(call, record, index):
    if "TAR" in call:  # htslib leaves as text what the header does not declare
        return tuple(int(call[key][0].split(",")[0]) for key in ("TAR", "TIR"))
    return call[f"{record.ref}U"][0], call[f"{record.alleles[index]}U"][0]


def by_base_counts(call, record, index):
    return tuple(call["BCOUNT"]["ACGT".index(base)] for base in (record.ref, record.alleles[index]))


def by_strands(call, record, index):
    strands = (call or record.info)["DP4"]
    return sum(strands[:2]), sum(strands[2:])


# The reference and the alternate count, from what htslib parses.
CALLERS = {
    "somaticseq_callers/Consensus.sINDEL.vcf.gz": by_strands,
    "somaticseq_callers/Consensus.sSNV.vcf.gz": by_strands,
    "somaticseq_callers/LoFreq.indel.vcf.gz": by_strands,
    "somaticseq_callers/LoFreq.snv.vcf.gz": by_strands,
    "somaticseq_callers/MuSE.vcf.gz": by_alleles,
    "somaticseq_callers/MuTect2.vcf.gz": by_alleles,
    "somaticseq_callers/SomaticSniper.vcf.gz": by_base_counts,
    "somaticseq_callers/Strelka.indel.vcf.gz": lambda call, *_: (call["TAR"][0], call["TIR"][0]),
    "somaticseq_callers/Strelka.snv.vcf.gz": by_base,
    "somaticseq_callers/VarDict.vcf.gz": by_alleles,
    "somaticseq_callers/Varsim.somatic.truth.vcf": lambda *_: (None, None),
    "vcf2maf/test_b38.vcf": by_alleles,
    "vcf2maf/test_muse.vcf": by_alleles,
    "vcf2maf/test_mutect.vcf": by_alleles,
    "vcf2maf/test_sniper.vcf": by_base_counts,
    "vcf2maf/test_strelka.vcf": by_base,
    "vcf2maf/test_varscan.vcf": lambda call, *_: (call["RD"], call["AD"]),
    "freebayes/freebayes.vcf": lambda call, _, index: (call["RO"], (call["AO"] + (None,) * index)[index - 1]),
}


@pytest.mark.parametrize("name", CALLERS)
def test_counts_agree_with_htslib(shared_data, tmp_path, name):
    path, expected, normals = shared_data / "variants" / name, [], []
    (tmp_path / "plain.vcf").write_bytes(gzip.decompress(path.read_bytes()) if ".gz" in name else path.read_bytes())
    with pysam.VariantFile(tmp_path / "plain.vcf") as records:
        for record in records:
            if "/" in record.alts[0]:  # VarScan2 gives one count for two alleles
                expected += [(None, None)] * 2
                normals += [None] * 2
                continue
            for index in range(1, len(record.alleles)):
                for sample, call in record.samples.items() or [("", None)]:
                    counts = CALLERS[name](call, record, index)
                    normals.append(counts[1]) if sample == "NORMAL" else expected.append(counts)
    rows = read_variants(path)
    assert claim_file(path).kind == "variants"
    assert rows["ref_count", "alt_count"].rows() == expected
    assert rows["normal_alt_count"].to_list() == (normals or [None] * len(rows))


def test_a_vcf_and_its_maf_agree(shared_data):
    vcf, maf = (read_variants(shared_data / "variants/vcf2maf" / n) for n in ("test_b38.vcf", "test_b38_output.maf"))
    columns = ("chrom", "pos", "alt_count", "ref_count", "normal_alt_count")
    assert vcf[columns].rows() == maf[columns].rows()
    assert maf["gene", "depth", "vaf"].row(0) == ("RUNX1", 54, 21 / 54)


@pytest.mark.parametrize(
    ("name", "rows", "samples", "first"),
    [
        ("maftools/tcga_laml.maf.gz", 2207, 193, (67170917, None, pytest.approx(0.4566))),
        ("maftools/APL_primary.maf.gz", 269, 124, (41103836, None, None)),
        ("vcf2maf/test.maf", 20, 1, (11290178, 10, 0.5)),
    ],
)
def test_mafs(shared_data, name, rows, samples, first):
    found = read_variants(shared_data / "variants" / name)
    assert (len(found), found["sample"].n_unique()) == (rows, samples)
    assert found["pos", "alt_count", "vaf"].row(0) == first


def test_known_sites_have_the_genes_of_a_public_maf(shared_data):
    rows = read_variants(shared_data / "studies/csf_cbioportal/data_mutations.txt")
    rows = rows.with_columns(found=with_genes(rows.with_columns(gene=pl.lit(None, pl.String)), "hg19")["gene"])
    known = rows.filter(pl.col("gene").is_in(CH_GENES[:15]) | pl.col("found").is_not_null())
    assert len(known) > 500 and known["found"].to_list() == known["gene"].to_list()


def test_origins_on_cairo5(shared_data, tmp_path):
    folder = shared_data / "variants/cairo5_plasma_wbc"
    lb("run", folder, "--out", tmp_path)
    with (folder / "cairo5-matched-sequencing.csv").open() as handle:
        authors = list(csv.DictReader(handle))
    ours = sorted(read_tsv(tmp_path / "tables/variants.tsv"), key=lambda row: int(row["line"]))
    pairs = list(zip(authors, ours, strict=True))
    for theirs, row in pairs:
        assert (row["sample_id"], row["alt_count"]) == (theirs["Patient"], theirs["cfDNA distinct mutant reads"])
    same = {
        "Germline": "germline",
        "WBC variant": "clonal_haematopoiesis",
        "Tumor-confirmed": "tumour_confirmed",
        "Likely Tumor-Specific": "likely_tumour",
        "Circulating Tumor Cell": "likely_tumour",
    }
    agreeing = Counter(a["type"] for a, row in pairs if row["wbc_vaf"] and row["origin"] == same[a["type"]])
    assert (agreeing["Germline"], agreeing["Circulating Tumor Cell"]) == (16, 4)
    assert agreeing.total() >= 0.9 * sum(bool(row["wbc_vaf"]) for row in ours)
    assert {row["origin"] for a, row in pairs if row["origin"] != same[a["type"]]} == {"unresolved"}
    assert {finding["kind"] for finding in summary(tmp_path)["findings"]} == {"tumour_variant", "clonal_haematopoiesis"}
    hotspots = [row for row in ours if row["sample_id"] == "68" and row["protein"] in ("E545K", "D594N")]
    assert [(row["origin"], row["possible_germline"]) for row in hotspots] == [("tumour_confirmed", "false")] * 2
    drawn = read_tsv(tmp_path / "figures/oncoprint.tsv")
    assert {row["effect"] for row in drawn if row["gene"] == "KRAS"} == {"missense"}
    assert Counter(row["effect"] for row in drawn if row["gene"] == "APC").most_common(1)[0][0] == "truncating"
