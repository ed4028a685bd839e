"""Paging, no hits, limits, failures and the cache, on synthetic replies."""

import json
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from mock_services import SILENCE, MockServices, Reply

from lb_agent import ClinicalDB, GeneDB, LiteratureDB, ProteinDB, search_literature
from lb_agent.knowledge import services
from lb_agent.knowledge.services import LookupFailed, plain

HITS = [str(number) for number in range(1, 631)]
NO_GENES = {"total": 0, "hits": []}
ASKS = {
    "mygene/query": lambda **own: GeneDB(**own).get_gene("BRAF"),
    "reactome/search/query": lambda **own: GeneDB(**own).search_pathways("repair"),
    "string/get_string_ids": lambda **own: GeneDB(**own).get_interactions("BRAF"),
    "uniprot/P15056.json": lambda **own: ProteinDB(**own).get_protein("P15056"),
    "alphafold/api/prediction/P15056": lambda **own: ProteinDB(**own).get_structure("P15056"),
    "rcsb-search/query": lambda **own: ProteinDB(**own).search_pdb("kinase"),
    "rcsb-data/core/entry/2NZT": lambda **own: ProteinDB(**own).get_pdb_entry("2NZT"),
    "ncbi/esearch.fcgi": lambda **own: ClinicalDB(**own).get_variant("rs429358"),
    "europepmc/search": lambda **own: LiteratureDB(**own).search("cfDNA"),
}


def page(start, size):
    return HITS[int(start) : int(start) + int(size)]


def esearch(count, ids, **more):
    return {"esearchresult": {"count": str(count), "idlist": ids} | more}


def serve_pages(mock):
    def proteins(q):
        start = int(q.get("cursor", 0))
        link = {"Link": f'<{mock.url}/uniprot/search?cursor={start + 100}&size=100>; rel="next"'} if start < 600 else {}
        results = [{"primaryAccession": hit, "entryType": ""} for hit in page(start, q["size"])]
        return Reply({"results": results}, 200, {"x-total-results": 630} | link)

    def structures(q):
        hits = page(*q["request_options"]["paginate"].values())
        return {"total_count": 630, "result_set": [{"identifier": hit} for hit in hits]}

    def pathways(q):
        entries = [{"stId": hit, "name": hit} for hit in page(q["Start row"], q["rows"])]
        return {"numberOfMatches": 630, "results": [{"entries": entries}]}

    def citations(q):
        hits = page((int(q["page"]) - 1) * int(q["pageSize"]), q["pageSize"])
        return {"hitCount": 630, "citationList": {"citation": [{"source": "MED", "id": hit} for hit in hits]}}

    def summaries(q):
        kinds = {f"{kind}_classification": {} for kind in ("germline", "clinical_impact", "oncogenicity")}
        blank = {"title": "", "variation_set": [], "genes": []} | kinds
        return {"result": {uid: blank | {"accession": uid} for uid in q["id"].split(",")}}

    mock.on("mygene/query", lambda q: {"total": 630, "hits": [{"_id": hit} for hit in page(q["from"], q["size"])]})
    mock.on("uniprot/search", proteins)
    mock.on("rcsb-search/query", structures)
    mock.on("reactome/search/query", pathways)
    mock.on("europepmc/search", {"hitCount": 1, "resultList": {"result": [{"source": "MED", "id": "7"}]}})
    mock.on("europepmc/MED/7/citations", citations)
    mock.on("ncbi/esearch.fcgi", lambda q: esearch(630, page(q["retstart"], q["retmax"])))
    mock.on("ncbi/esummary.fcgi", summaries)


@pytest.mark.parametrize("limit", [150, 1000])
@pytest.mark.parametrize(
    ("database", "method", "key"),
    [
        (GeneDB, "search", "symbol"),
        (GeneDB, "search_pathways", "id"),
        (ProteinDB, "search", "accession"),
        (ProteinDB, "search_pdb", ""),
        (ClinicalDB, "search_disease", "accession"),
        (LiteratureDB, "get_citations", "pmid"),
    ],
)
def test_pages_are_read_to_the_limit_or_the_end(mock, database, method, key, limit):
    serve_pages(mock)
    answer = getattr(database(), method)("7", limit)
    assert ([getattr(hit, key, hit) for hit in answer.items], answer.total, answer.notes) == (HITS[:limit], 630, [])
    assert len(mock.requests) <= (3 if limit == 150 else 9)


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("mygene/query", NO_GENES),
        ("reactome/search/query", Reply({"code": 404, "messages": ["No entries found"]}, 404)),
        ("string/get_string_ids", Reply([{"Error": "not found"}], 404)),
        ("uniprot/P15056.json", Reply({"messages": ["Resource not found"]}, 404)),
        ("alphafold/api/prediction/P15056", Reply({}, 404)),
        ("rcsb-search/query", Reply(status=204)),
        ("ncbi/esearch.fcgi", esearch(0, [])),
        (
            "ncbi/esearch.fcgi",
            esearch(1, ["1"], errorlist={"phrasesnotfound": ["x"]}),
        ),
    ],
)
def test_no_hits_is_an_answer(mock, path, reply):
    mock.on(path, reply)
    answer = ASKS[path]()
    assert (answer.items, answer.total) == ([], 0)


@pytest.mark.parametrize("path", ASKS)
def test_a_failure_is_an_error_and_is_not_kept(mock, path, tmp_path):
    for reply, message in [
        (Reply({"error": "API rate limit exceeded"}, 429), "HTTP 429: API rate limit exceeded"),
        (Reply(b"<html>Not found</html>", 404, {"Content-Type": "text/html"}), "HTTP 404"),
        (Reply({"messages": ["Bad query"]}, 400), "HTTP 400: Bad query"),
        ({"errCode": 404, "errMsg": "Try later"}, "reported an error: Try later"),
        (b"<html>Sign in</html>", "cannot be read"),
        ({"something": "else"}, "form that is not known"),
    ]:
        mock.on(path, reply)
        with pytest.raises(LookupFailed, match=message):
            ASKS[path](path=tmp_path)
    mock.on(path, SILENCE)
    with pytest.raises(LookupFailed, match=r"did not answer in 0\.05 s"):
        ASKS[path](path=tmp_path, timeout=0.05)
    assert list(tmp_path.iterdir()) == []


def test_a_busy_service_is_waited_for_as_it_asks(mock, waits):
    mock.on("mygene/query", Reply(status=429, headers={"Retry-After": "7"}), Reply(status=503), NO_GENES)
    assert GeneDB().search("kinase").total == 0
    assert [wait for wait in waits if wait >= 1] == [7, 2]
    mock.on("mygene/query", Reply(status=429, headers={"Retry-After": "3600"}))
    with pytest.raises(LookupFailed, match="3600 s"):
        GeneDB().search("ligase")
    assert len(mock.requests) == 4
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    mock.on("mygene/query", Reply(status=503, headers={"Retry-After": later}), NO_GENES)
    GeneDB().search("lyase")
    assert 30 < max(waits) <= 50


def test_requests_keep_the_services_pause(mock, waits, monkeypatch):
    monkeypatch.setattr(services, "time", type("Stopped", (), {"time": staticmethod(lambda: 0)}))
    mock.on("string/get_string_ids", [])
    mock.on("ncbi/esearch.fcgi", esearch(0, []))
    for path in 3 * ["string/get_string_ids", "ncbi/esearch.fcgi"]:
        ASKS[path](refresh=True)
    assert waits == [1, 0.37, 1, 0.37]


def test_the_cache_says_its_date_and_is_never_used_past_it(mock, tmp_path):
    mock.on("mygene/query", NO_GENES, Reply(status=500))
    first, second = (GeneDB(tmp_path).search("kinase") for _ in range(2))
    assert (first.from_cache, second.from_cache, second.retrieved) == (False, True, first.retrieved)
    with pytest.raises(LookupFailed):
        GeneDB(tmp_path, refresh=True).search("kinase")
    [file] = tmp_path.rglob("*.json")
    old = json.loads(file.read_text()) | {"retrieved": (datetime.now(UTC) - timedelta(days=8)).isoformat()}
    for text in (json.dumps(old), "{damaged"):
        file.write_text(text)
        with pytest.raises(LookupFailed, match="HTTP 500"):
            GeneDB(tmp_path).search("kinase")


def test_the_key_is_sent_to_ncbi_and_shown_nowhere(mock, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("NCBI_API_KEY", key := "made-up-key")
    for reply in (Reply({"error": f"{key} is invalid"}, 400), {"esearchresult": {"ERROR": f"No {key}"}}, SILENCE):
        mock.on("ncbi/esearch.fcgi", reply)
        with pytest.raises(LookupFailed) as caught:
            ASKS["ncbi/esearch.fcgi"](timeout=0.05 if reply is SILENCE else 20)
        assert key not in "".join(traceback.format_exception(caught.value))
    assert set(mock.sent("api_key")) == {key}
    assert key not in caplog.text


def test_a_variable_that_is_not_set_is_not_sent(mock, monkeypatch):
    monkeypatch.delenv("NCBI_EMAIL", raising=False)
    mock.on("ncbi/esearch.fcgi", esearch(0, []))
    ASKS["ncbi/esearch.fcgi"]()
    assert mock.sent("api_key") == mock.sent("email") == []


@pytest.mark.parametrize("ids", [[], ["1"]])
def test_a_phrase_that_clinvar_does_not_know_is_named_and_not_counted(mock, ids):
    serve_pages(mock)
    mock.on("ncbi/esearch.fcgi", esearch(len(ids), ids, warninglist={"quotedphrasesnotfound": ['"Linch"[dis]']}))
    for answer in (ClinicalDB().search_omim("Linch"), ClinicalDB().search_disease("Linch")):
        [note] = answer.notes
        assert answer.items == [] and 'does not know the term "Linch"' in note
    unknown_filter = {"quotedphrasesnotfound": ['"clinsig pathogenic"[Properties]']}
    mock.on("ncbi/esearch.fcgi", esearch(len(ids), ids, warninglist=unknown_filter))
    with pytest.raises(LookupFailed, match="no longer knows the filter"):
        ClinicalDB().search_omim("Lynch")


@pytest.mark.parametrize(("given", "asked"), [("pdb_00002nzt", "2NZT"), ("PDB_1000ABCD", "pdb_1000abcd")])
def test_a_pdb_id_may_have_twelve_characters(mock, tmp_path, given, asked):
    entry = {"rcsb_id": asked, "struct": {"title": "A"}, "rcsb_entry_info": {}, "rcsb_accession_info": {}}
    mock.on(f"rcsb-data/core/entry/{asked}", entry)
    mock.on(f"rcsb-files/download/{asked}.cif", b"data_")
    assert ProteinDB().get_pdb_entry(given).items[0].id == asked
    assert ProteinDB().download_structure(given, tmp_path).name == f"{asked}.cif"


def test_a_redirect_to_another_host_is_not_followed(mock):
    with MockServices() as other:
        mock.on("uniprot/P15056.json", Reply(status=303, headers={"Location": f"{other.url}/P15056.json"}))
        with pytest.raises(LookupFailed, match="another host"):
            ProteinDB().get_protein("P15056")
        assert other.requests == []


def test_look_ups_can_be_switched_off_for_the_machine(mock, monkeypatch):
    monkeypatch.setenv("LB_LOOKUP_URL", "off")
    monkeypatch.setattr("httpx2.request", lambda *args, **options: pytest.fail("a request was made"))
    with pytest.raises(LookupFailed, match="switched off"):
        search_literature("cfDNA")


def test_markup_goes_and_comparisons_stay():
    assert plain("<h4>Results</h4><i>KRAS</i> p<0.05 and a<b, n>3 &amp; \x1b") == "Results KRAS p<0.05 and a<b, n>3 &"
