"""What the page is told of samples and of a table's rows."""

import polars as pl
import pysam
import pytest
from cohorts import write_fragments, write_pairs, write_table_cohort
from running_ui import ask, new_session

from lb_agent import run_autopilot
from lb_agent.web.backend.tables import RowQuery, TableQuery, as_tsv, page_of

TABLE = pl.DataFrame({"name": ["=a", "b", "c"], "value": ["-0.123456789", "52311.7", None], "p": [3.14159e-9, 1, 2]})


def test_a_file_without_its_end_marker_is_failed_before_any_run(client, tmp_path):
    write_fragments(text := tmp_path / "in" / "whole.frag.tsv", count=60_000)
    write_pairs(bam := tmp_path / "in" / "cut.bam", pairs=20_000, contig=("chr1", 100_000_000))
    pysam.tabix_compress(str(text), str(packed := tmp_path / "in" / "short.frag.tsv.gz"))
    for path in (bam, packed):
        path.write_bytes(path.read_bytes()[:-28])
    rows = ask(client, "GET", f"{new_session(client, bam.parent)}/scan/samples")["rows"]
    assert {row[0]: row[2] for row in rows} == {"cut": "failed", "short": "failed", "whole": "ok"}
    assert all("end-of-file marker is missing" in row[3] for row in rows if row[2] == "failed")


def test_a_bam_with_a_gap_is_failed_once_a_run_has_read_it_and_until_it_is_replaced(client, tmp_path):
    write_fragments(tmp_path / "in" / "whole.frag.tsv")
    write_pairs(bam := tmp_path / "in" / "cut.bam", pairs=20_000, contig=("chr1", 100_000_000))
    whole = bam.read_bytes()
    bam.write_bytes(whole[: len(whole) * 3 // 4] + whole[-28:])
    session = new_session(client, bam.parent, out=str(tmp_path / "out"))
    reason = run_autopilot(bam.parent, out=tmp_path / "out", budget=0).failed_samples["cut"]

    scan = ask(client, "PATCH", f"{session}/sources/in", {"options": {"goal": "quality"}})  # outdates the results
    assert (scan["samples"], scan["files"]) == ({"ok": 1, "failed": 1}, {"used": 1, "ignored": 1})
    assert ask(client, "GET", f"{session}/scan/samples", search="cut")["rows"][0][2:4] == ["failed", reason]
    assert ask(client, "GET", f"{session}/sample", sample_id="cut")["status"] == "failed"
    bam.write_bytes(whole)
    assert ask(client, "POST", f"{session}/scan")["samples"] == {"ok": 2}


def test_excluding_a_sample_keeps_the_other_exclusions_and_refuses_a_slip(client, tmp_path):
    session = new_session(client, folder := write_table_cohort(tmp_path / "study"))
    (folder / "lb.toml").write_text('exclude = ["P01"]')
    exclusions = f"{session}/exclusions"
    assert ask(client, "POST", exclusions, {"samples": ["P02"]})["options"]["exclude"] == ["P01", "P02"]
    assert [client.post(exclusions, json={"samples": [name]}).status_code for name in ("P99", "P03,P04")] == [400, 400]
    assert ask(client, "POST", exclusions, {"samples": ["P01", "P02"], "excluded": False})["samples"] == {"ok": 20}


@pytest.mark.parametrize(
    ("search", "names"),
    [("-0.1235", ["=a"]), ("0.123456", ["=a"]), ("52,312", ["b"]), ("3.142e-9", ["=a"]), ("B ", ["b"]), ("77", [])],
)
def test_a_number_is_found_as_it_is_written_and_as_it_is_shown(search, names):
    assert [row[0] for row in page_of(TABLE, TableQuery(search=search)).rows] == names


def test_downloaded_rows_keep_their_numbers_and_run_no_formula():
    assert as_tsv(TABLE.drop("p"), RowQuery(search="a")) == "name\tvalue\n'=a\t-0.123456789\n"
