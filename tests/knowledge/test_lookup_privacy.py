"""What leaves the machine: from queries, from the command, and from a report."""

import json
import shutil

import pytest
from click.testing import CliRunner
from cohorts import write_sheet, write_table_cohort
from mock_services import Reply

from lb_agent import ClinicalDB, GeneDB, InputError, LiteratureDB, ProteinDB, run_autopilot
from lb_agent.cli.lookup import lookup
from lb_agent.cli.options import Commands
from lb_agent.knowledge.guard import QueryRefused, public_query
from lb_agent.report.annotations import are_genes, top_genes
from lb_assets.workspace.registry import find_dataset, register


@pytest.mark.parametrize(
    "query",
    [
        "/home/me/study", "see ~/study", "../study", r"C:\data\study", "study/S1.vcf.gz", "reads.BAM", "%2Fhome%2Fme",
        "cfDNA me@example.org", "ACGTTGCAACGTA", "acgu acgu acgu acgu", "c.1_2insACGTTGCAACGTA", "x" * 501,
        "MAALSGGGGGGAEPGQALFNGD", "MAALSGGGGG GAEPGQALFN GDMEP",
    ],
    ids=lambda query: query[:20],
)  # fmt: skip
def test_private_text_is_refused(query):
    with pytest.raises(QueryRefused) as caught:
        public_query(query)
    assert query not in str(caught.value)


@pytest.mark.parametrize(
    "query",
    [
        "PI3K/AKT/mTOR", "BRAF / MEK", "c.1799T>A", "CCCA end motif", "dimethylallyltransferase",
        "IMMUNOHISTOCHEMISTRY", "10.1158/0008-5472.can-09-4563", 'TITLE:"cell-free DNA" AND (lung OR colon)',
    ],
)  # fmt: skip
def test_public_terms_pass(query):
    assert public_query(query) == query


@pytest.mark.parametrize("typed", ["Müller", "Mueller", "MULLER"])
def test_a_name_is_refused_in_each_of_its_spellings(tmp_path, typed):
    register(find_dataset(write_table_cohort(tmp_path / "study", surname=["Müller", "Okafor"] * 10)))
    with pytest.raises(QueryRefused):
        public_query(f"KRAS {typed}")


def test_ids_of_a_dataset_that_was_never_run_are_refused_even_when_it_is_gone(tmp_path):
    folder = write_table_cohort(tmp_path / "study", patient=["MRN-40417", *range(1, 20)])
    assert public_query("P07")
    register(find_dataset(folder, out=tmp_path / "out"))
    for query in ("P07", "KRAS in p07?", "P_07", "P07_L001", "mrn 40417", "patient 2", "2"):
        with pytest.raises(QueryRefused, match="sample or patient ID"):
            public_query(query)
    for query in ("type 2 diabetes", "IL-6", "TP07", "P070", "LATE1"):
        assert public_query(query) == query
    with (folder / "samples.csv").open("a") as sheet:
        sheet.write("LATE1,cancer,77\n")
    with pytest.raises(QueryRefused):
        public_query("LATE1")
    shutil.rmtree(folder)
    with pytest.raises(QueryRefused):
        public_query("P07")


def test_nothing_is_sent_while_a_datasets_ids_cannot_be_read(tmp_path):
    register(find_dataset(folder := write_table_cohort(tmp_path / "study"), out=tmp_path / "out"))
    (folder / "lb.toml").write_text("label =")
    with pytest.raises(InputError, match="cannot be read"):
        public_query("P07")


def test_every_method_refuses_before_it_sends(mock, tmp_path):
    for database in (GeneDB(), ProteinDB(), ClinicalDB(), LiteratureDB()):
        for name in {name for name in vars(type(database)) if name[0] != "_"} - {"get_variant_at"}:
            with pytest.raises(QueryRefused):
                getattr(database, name)("me@example.org", *[tmp_path] * name.startswith("download"))
    assert mock.requests == []


def test_the_command(braf):
    def run(*words):
        return CliRunner().invoke(Commands(commands=[lookup]), ["lookup", *words], catch_exceptions=False)

    shown = run("variant", "rs113488022", "--allele", "V600E").output
    assert "p.Val600Glu" in shown and "Oncogenic" in shown and "p.Val600Gly" not in shown
    assert json.loads(run("gene", "BRAF", "--json").output)["items"][0]["entrez"] == "673"
    assert "from the cache" in run("gene", "BRAF").output
    assert "Nothing found" in run("gene", "NOGENE").output
    assert [run(*words.split()).exit_code for words in ("gene /data/x", "genes x --limit 0", "pdb 2NZT")] == [2, 2, 1]
    # Each command reaches its method, whose answer is that the query is private.
    assert all("was not sent" in run(name, "/data/x").output for name in lookup.commands)


def test_motifs_and_metabolites_are_not_taken_for_genes():
    assert are_genes(["CAT", "TP53", "C1orf112", "ENSG00000157764.14|BRAF"])
    assert are_genes([f"{kind}{number}" for kind in ("ZNF", "hsa_circ_", "piR-") for number in range(2000)])
    assert not are_genes(["CAT", "TAT", "AGT", "GAA"])
    assert not are_genes(["C3", "PC aa C32:0", "lysoPC a C16:0"])


def test_each_finding_gives_its_best_genes_and_no_other_names():
    genes = top_genes({"up": ["smoker_years", *(f"ZNF{number}" for number in range(20))], "mutated": ["KRAS", "ZNF0"]})
    assert list(genes) == ["ZNF0", "KRAS", *(f"ZNF{number}" for number in range(1, 9))]
    assert genes["ZNF0"] == ["up", "mutated"]


def test_a_report_is_annotated_only_when_asked_and_survives_a_failure(braf, tmp_path):
    (folder := tmp_path / "study").mkdir()
    rows = [
        "sample_id,gene,chrom,pos,ref,alt,alt_count,depth,n_alt_count,n_depth,NCBI_Build",
        "S1,BRAF,7,140453136,A,T,90,1000,0,1000,GRCh37",
        "S1,BRCA2,13,32914438,T,G,480,1000,510,1000,GRCh37",  # inherited
        "S2,BRCA2,13,32914438,T,G,30,1000,0,1000,GRCh37",  # inherited in another
        "S2,MLH1,3,37053568,A,G,300,1000,,,GRCh37",  # too high to say
    ]
    (folder / "calls.csv").write_text("\n".join(rows) + "\n")
    write_sheet(folder, ["S1", "S2"], age=[60, 70])

    def report(**options):
        run_autopilot(folder, out=tmp_path / "out", budget=0, **options)
        return (tmp_path / "out" / "report.md").read_text().partition("## What public databases say")[2].split("##")[0]

    assert (report(), braf.requests) == ("", [])
    braf.routes["ncbi/esearch.fcgi"][:0] = 4 * [Reply(status=503)]
    failed = report(lookups=True)
    assert "B-Raf proto-oncogene" in failed and "The look-up failed. ClinVar answered with HTTP 503" in failed
    text = report()
    assert "p.Val600Glu" in text and "Val600Gly" not in text and "failed" not in text and "2 may be inherited" in text
    assert braf.sent("q") == ['symbol:"BRAF"']
    assert set(braf.sent("term")) == {"7[chr] AND 140453075:140453224[chrpos37]"}
