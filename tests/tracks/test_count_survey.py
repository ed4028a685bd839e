import pytest
from cohorts import samples, write_sheet
from track_files import write_text

import lb_agent

COUNTS = "fixedStep chrom=1 start=1 step=1000000 span=1000000\n435\n1122\n0\n"
SHARES = COUNTS.replace("435\n1122", "0.5\n0.41")
SEG = "ID\tchrom\tloc.start\tloc.end\tseg.mean\n"
GAPS = "Chr\tStart\tEnd\tGapType\n1\t121535434\t124535434\tcentromere\n2\t92326171\t95326171\tcentromere\n"
CNS = "chromosome\tstart\tend\tgene\tlog2\tprobes\nchr1\t0\t9000\t-\t0.1\t4\n"


def survey(folder, **options):
    return lb_agent.scan_project_profile(folder, **options).data_state


def files_by_sample(state):
    return {s.sample_id: sorted((file.name, file.part) for file in s.files) for s in state.usable}


def test_counts_are_samples_and_what_lies_beside_them_is_not(tmp_path):
    folder = tmp_path / "in"
    for name in ("1.ctDNA.reads.wig", "2.wig"):
        write_text(folder / name, COUNTS)
    for path in (folder / "gc_hg19.wig", folder / "map_hg19.wig", tmp_path / "own.wig"):
        write_text(path, SHARES)
    write_text(folder / "pon.csv", "chr,start,end,Median\n1,1,1000000,0.1\n")
    write_text(folder / "centromeres.txt", GAPS)
    write_sheet(folder, ["1", "2"], group=["cancer", "healthy"])
    state = survey(folder, gc=tmp_path / "own.wig")
    assert files_by_sample(state) == {"1": [("1.ctDNA.reads.wig", None)], "2": [("2.wig", None)]}
    assert (state.signal_families, state.sheet.files, state.matrices) == (["copy_number"], ["samples.csv"], [])
    settings = state.settings()
    assert [path.name for path in (settings.gc, settings.mappability, settings.normals)] == [
        "own.wig",
        "map_hg19.wig",
        "pon.csv",
    ]
    write_text(folder / "gc_hg38.wig", SHARES)
    assert "Choose one with --gc" in survey(folder).warnings[0]


def test_a_file_column_names_the_samples_and_two_files_for_one_are_never_added(tmp_path):
    for name in "xyz":
        write_text(tmp_path / f"{name}.wig", COUNTS)
    write_sheet(tmp_path, ["A", "B", "B"], file=["x.wig", "y.wig", "z.wig"])
    state = survey(tmp_path)
    assert files_by_sample(state) == {"A": [("x.wig", None)]}
    assert state.samples[1].reason.startswith("y.wig and z.wig all hold read counts of B")


def test_each_sample_gets_its_segments_once(tmp_path):
    write_text(tmp_path / "all.seg", SEG + "A\t1\t1\t9000\t0.1\nB\t1\t1\t9000\t0.2\n")
    for name in ("C.seg", "C.seg.txt", "D.seg"):
        write_text(tmp_path / name, SEG + "tumor\t1\t1\t9000\t0.1\n")
    for name in ("E.cns", "E.call.cns", "E.bintest.cns"):
        write_text(tmp_path / name, CNS)
    write_text(tmp_path / "E.cnr", CNS.replace("probes", "weight"))
    state = survey(tmp_path)
    assert files_by_sample(state) == {
        "A": [("all.seg", "A")],
        "B": [("all.seg", "B")],
        "C": [("C.seg", "tumor")],
        "D": [("D.seg", "tumor")],
        "E": [("E.cnr", None), ("E.cns", None)],
    }
    assert all(file.reason != "not reached" for file in state.files)


def test_the_copy_number_suite_runs_on_real_counts(tmp_path, shared_data):
    tracks = shared_data / "cnv" / "ichorcna_reference"
    counts = shared_data / "cnv" / "ichorcna_example" / "MBC_315.ctDNA.reads.wig"
    files = {"gc": "gc_hg19_1000kb.wig", "mappability": "map_hg19_1000kb.wig", "normals": "pon_hg19_1Mb.csv"}
    lb_agent.run_copywriter_like_cnv_proxy(counts, tmp_path, budget=0, **{o: tracks / n for o, n in files.items()})
    assert float(samples(tmp_path)["MBC_315"]["tumour_fraction"]) == pytest.approx(0.259, abs=0.02)
