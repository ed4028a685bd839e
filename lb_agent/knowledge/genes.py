"""Human genes and their proteins, from MyGene.info, Reactome, STRING, UniProt, AlphaFold DB and RCSB PDB."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lb_agent.knowledge.records import Gene, Interaction, Pathway, PdbEntry, PredictedStructure, Protein
from lb_agent.knowledge.services import (
    CALLER,
    PAGE_SIZE,
    Connection,
    Found,
    as_list,
    plain,
    read_offsets,
    read_pages,
    whole,
)
from lb_assets.errors import InputError
from lb_assets.formats.files import atomic_path
from lb_assets.formats.genes import ENSEMBL_GENE
from lb_assets.wording import listing

ACCESSION = re.compile(r"(?:[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2})(?:-\d+)?")
_FIELDS = "accession,reviewed,protein_name,gene_names,organism_name,length,cc_function,xref_pdb"

PDB_ID = re.compile(r"\d[A-Z\d]{3}|PDB_[A-Z\d]{8}")


def read_protein(uniprot: Connection, accession: str) -> Found[Protein]:
    if (entry := uniprot.get(f"{accession}.json", may_be_absent=True)) is None:
        return whole([])
    if entry["entryType"] == "Inactive":
        successors = listing(entry.get("inactiveReason", {}).get("mergeDemergeTo", ()))
        return whole([], f"{accession} is no longer in use" + (f"; see {successors}." if successors else "."))
    protein = _protein(entry)
    return whole([protein], "" if protein.accession == accession else f"{accession} is now {protein.accession}.")


def search_proteins(uniprot: Connection, words: str, limit: int) -> Found[Protein]:
    def pages() -> Iterator[Found[Protein]]:
        terms = [f'"{word}"' for word in words.replace('"', " ").split()]
        query = " AND ".join([*terms, "organism_id:9606", "reviewed:true"])
        reply = uniprot.send(
            "search", {"query": query, "format": "json", "fields": _FIELDS, "size": min(limit, PAGE_SIZE)}
        )
        while reply is not None:
            total = reply.headers.get("x-total-results")
            yield Found([_protein(entry) for entry in uniprot.decode(reply)["results"]], int(total) if total else None)
            link = reply.links.get("next")  # it names the public host, also behind a gateway
            reply = uniprot.send(f"search?{urlsplit(link['url']).query}") if link else None

    return read_pages(pages(), limit, lambda protein: protein.accession)


def _protein(entry: dict[str, Any]) -> Protein:
    description = entry.get("proteinDescription", {})
    name: dict[str, Any] = description.get("recommendedName") or next(iter(description.get("submissionNames", ())), {})
    functions = (comment for comment in entry.get("comments", ()) if comment["commentType"] == "FUNCTION")
    return Protein(
        accession=entry["primaryAccession"],
        name=name.get("fullName", {}).get("value"),
        genes=[gene["geneName"]["value"] for gene in entry.get("genes", ()) if "geneName" in gene],
        organism=entry.get("organism", {}).get("scientificName"),
        reviewed="Swiss-Prot" in entry["entryType"],
        length=entry.get("sequence", {}).get("length"),
        function=plain(" ".join(text["value"] for comment in functions for text in comment["texts"])) or None,
        pdb=[link["id"] for link in entry.get("uniProtKBCrossReferences", ()) if link["database"] == "PDB"],
    )


def predicted_structures(alphafold: Connection, accession: str) -> Found[PredictedStructure]:
    """An accession's models, before those of its isoforms."""
    models = alphafold.get(f"api/prediction/{accession}", may_be_absent=True) or []
    return whole(
        sorted(map(_predicted_structure, models), key=lambda model: (model.accession != accession, model.first_residue))
    )


def search_entries(rcsb: Connection, words: str, resolution_max: float | None, limit: int) -> Found[str]:
    nodes: list[dict[str, Any]] = [{"type": "terminal", "service": "full_text", "parameters": {"value": words}}]
    if resolution_max is not None:
        bound = {"attribute": "rcsb_entry_info.resolution_combined", "operator": "less_or_equal"}
        nodes.append({"type": "terminal", "service": "text", "parameters": bound | {"value": resolution_max}})

    def page(start: int, size: int) -> Found[str] | None:
        body = {
            "query": {"type": "group", "logical_operator": "and", "nodes": nodes},
            "return_type": "entry",
            "request_options": {"paginate": {"start": start, "rows": size}},
        }
        if (reply := rcsb.send("query", body=body, may_be_absent=True)) is None:
            return None
        found = rcsb.decode(reply)
        return Found([hit["identifier"] for hit in found["result_set"]], found["total_count"])

    return read_offsets(page, limit, str)


def pdb_name(pdb_id: str) -> str:
    """An ID as RCSB is asked for it: by its four characters if it has such a form, and else in lower case."""
    short = pdb_id.removeprefix("PDB_0000")
    return short if len(short) == 4 else pdb_id.lower()


def read_entry(rcsb: Connection, pdb_id: str) -> Found[PdbEntry]:
    if (entry := rcsb.get(f"core/entry/{pdb_id}", may_be_absent=True)) is None:
        return whole([])
    citation = {name.lower(): value for name, value in entry.get("rcsb_primary_citation", {}).items()}
    found = PdbEntry(
        id=entry["rcsb_id"],
        title=plain(entry["struct"]["title"]),
        methods=[experiment["method"] for experiment in entry.get("exptl", ())],
        resolution=min(entry["rcsb_entry_info"].get("resolution_combined") or (), default=None),
        released=entry["rcsb_accession_info"].get("initial_release_date", "")[:10] or None,
        doi=citation.get("pdbx_database_id_doi"),
    )
    return whole([found])


def download_cif(connection: Connection, remote_folder: str, name: str, folder: Path) -> Path:
    if not re.fullmatch(r"\w[\w-]*\.cif", name):
        raise connection.failure("named a file that is not mmCIF")
    if (path := folder / name).exists():
        raise InputError(f"{path} exists already, and is not overwritten.")
    if (reply := connection.send(f"{remote_folder}/{name}", may_be_absent=True)) is None:
        raise InputError(f"{connection.service.title} has no file {name}.")
    if not reply.content.startswith(b"data_"):
        raise connection.failure("sent a file that is not mmCIF")
    with atomic_path(path) as temporary:
        temporary.write_bytes(reply.content)
    return path


def _predicted_structure(model: dict[str, Any]) -> PredictedStructure:
    """The service has renamed three fields, and still sends both forms."""
    return PredictedStructure(
        id=model.get("modelEntityId") or model["entryId"],
        accession=model["uniprotAccession"],
        version=model["latestVersion"],
        mean_plddt=model.get("globalMetricValue"),
        first_residue=model.get("sequenceStart") or model["uniprotStart"],
        last_residue=model.get("sequenceEnd") or model["uniprotEnd"],
        cif_url=model["cifUrl"],
        pdb_url=model.get("pdbUrl"),
    )


_GENE_FIELDS = "symbol,name,summary,alias,type_of_gene,ensembl.gene,entrezgene,genomic_pos,MIM,uniprot"
_CHROMOSOME = re.compile(r"\d+|X|Y|MT")

PATHWAY_ID = re.compile(r"R-[A-Z]{3}-\d+")

_EVIDENCE = {
    "escore": "experiments",
    "dscore": "databases",
    "tscore": "text mining",
    "ascore": "co-expression",
    "nscore": "neighbourhood",
    "fscore": "gene fusion",
    "pscore": "co-occurrence",
}


def find_gene(mygene: Connection, name: str, use_aliases: bool) -> Found[Gene]:
    """The genes of a name or ID, where a symbol wins over an alias. The service matches loosely, so we check."""
    name = name.upper()
    if match := re.fullmatch(rf"({ENSEMBL_GENE.pattern})(\.\d+)?", name):
        return whole(gene for gene in _genes_with(mygene, "ensembl.gene", match[1]) if match[1] in gene.ensembl)
    if name.isdecimal():
        return whole(gene for gene in _genes_with(mygene, "entrezgene", name) if gene.entrez == name)
    genes = [gene for gene in _genes_with(mygene, "symbol", name) if gene.symbol.upper() == name]
    # Symbols such as P2RY12 and B3GAT1 have the form of an accession, so symbols go first.
    if not genes and ACCESSION.fullmatch(name):
        genes = [gene for gene in _genes_with(mygene, "uniprot", name) if name in gene.uniprot]
    if genes or not use_aliases:
        return whole(sorted(genes, key=lambda gene: gene.entrez is None))
    genes = [gene for gene in _genes_with(mygene, "alias", name) if name in map(str.upper, gene.aliases)]
    return whole(genes, *(f"{name} is an alias of {gene.symbol}." for gene in genes))


def search_genes(mygene: Connection, words: str, limit: int) -> Found[Gene]:
    return _query_genes(mygene, re.sub(r'[+\-=&|!(){}\[\]^"~*?:/<>]', r"\\\g<0>", words), limit)


def _genes_with(mygene: Connection, field: str, value: str) -> list[Gene]:
    escaped = re.sub(r'["-]', r"\\\g<0>", value)
    return _query_genes(mygene, f'{field}:"{escaped}"', PAGE_SIZE).items


def _query_genes(mygene: Connection, query: str, limit: int) -> Found[Gene]:
    def page(start: int, size: int) -> Found[dict[str, Any]]:
        params = {"q": query, "species": "human", "fields": _GENE_FIELDS, "size": size, "from": start}
        reply = mygene.get("query", params)
        return Found(reply["hits"], reply["total"])

    hits = read_offsets(page, limit, lambda hit: hit["_id"])
    return Found([_gene(hit) for hit in hits.items], hits.total, hits.notes)


def _gene(hit: dict[str, Any]) -> Gene:
    places = (place for place in as_list(hit.get("genomic_pos")) if _CHROMOSOME.fullmatch(str(place["chr"])))
    place = next(places, None)
    return Gene(
        symbol=hit.get("symbol") or hit["_id"],
        name=plain(hit.get("name")) or None,
        function=plain(hit.get("summary")) or None,
        gene_type=hit.get("type_of_gene"),
        aliases=as_list(hit.get("alias")),
        entrez=str(hit.get("entrezgene", "")) or None,
        ensembl=[entry["gene"] for entry in as_list(hit.get("ensembl"))],
        uniprot=as_list(hit.get("uniprot", {}).get("Swiss-Prot")),
        omim=next(map(str, as_list(hit.get("MIM"))), None),
        chrom=f"chr{place['chr']}".replace("MT", "M") if place else None,
        start=place["start"] - 1 if place else None,
        end=place["end"] if place else None,
    )


def search_pathways(reactome: Connection, words: str, limit: int) -> Found[Pathway]:
    def page(start: int, size: int) -> Found[Pathway] | None:
        # Unless they are forced, filters that match nothing are dropped. No hits are answered with a 404.
        params = {"query": words, "species": "Homo sapiens", "types": "Pathway", "Force filters": "true", "rows": size}
        if (reply := reactome.get("search/query", params | {"Start row": start}, may_be_absent=True)) is None:
            return None
        entries = [entry for group in reply["results"] for entry in group["entries"]]
        return Found([Pathway(id=e["stId"], name=plain(e["name"])) for e in entries], reply.get("numberOfMatches"))

    return read_offsets(page, limit, lambda pathway: pathway.id)


def pathways_of_proteins(reactome: Connection, accessions: list[str]) -> Found[Pathway]:
    names = {
        entry["stId"]: plain(entry["displayName"])
        for accession in accessions
        for entry in _reactome_entries(reactome, f"data/mapping/UniProt/{accession}/pathways", {"species": 9606})
    }
    return whole(Pathway(id=pathway, name=name) for pathway, name in names.items())


def read_pathway(reactome: Connection, pathway: str) -> Found[Pathway]:
    if (reply := reactome.get(f"data/query/{pathway}", may_be_absent=True)) is None:
        return whole([])
    # An event that a reply has already described is given again as a bare number.
    events, participants = (
        [plain(entry["displayName"]) for entry in _reactome_entries(reactome, path) if not isinstance(entry, int)]
        for path in (f"data/pathway/{pathway}/containedEvents", f"data/participants/{pathway}")
    )
    summary = plain(" ".join(part["text"] for part in reply.get("summation", ()))) or None
    name = plain(reply["displayName"])
    return whole([Pathway(id=reply["stId"], name=name, summary=summary, events=events, participants=participants)])


def genes_in_pathway(reactome: Connection, name: str) -> Found[str]:
    """A pathway's genes, by its ID or whole name: the best hit of a search is often another pathway."""
    pathway = name.upper()
    if not PATHWAY_ID.fullmatch(pathway):
        if not (hits := search_pathways(reactome, name, PAGE_SIZE).items):
            return whole([])
        if not (named := [hit for hit in hits if hit.name.casefold() == name.casefold()]):
            nearest = listing(f"{hit.id} ({hit.name})" for hit in hits[:5])
            raise InputError(f"Reactome has no pathway of just that name. Give an ID; the nearest are {nearest}.")
        pathway = named[0].id
    entities = _reactome_entries(reactome, f"data/participants/{pathway}/referenceEntities")
    symbols = {symbol for entity in entities for symbol in as_list(entity.get("geneName"))[:1]}
    return whole(sorted(symbols), f"The pathway is {pathway}.")


def _reactome_entries(reactome: Connection, path: str, params: dict[str, Any] | None = None) -> list[Any]:
    return as_list(reactome.get(path, params, may_be_absent=True))


def partners(string: Connection, gene: str, min_score: float, limit: int) -> Found[Interaction]:
    ids, notes = _string_ids(string, [gene])
    rows = _call_string(string, "interaction_partners", ids, required_score=round(1000 * min_score), limit=limit)
    return Found(_interactions(rows)[:limit], len(rows) if len(rows) < limit else None, notes)


def network(string: Connection, genes: list[str], min_score: float) -> Found[Interaction]:
    ids, notes = _string_ids(string, genes)
    if len(ids) == 1:
        notes.append("To a network of one protein, STRING adds its closest partners.")
    return whole(_interactions(_call_string(string, "network", ids, required_score=round(1000 * min_score))), *notes)


def _string_ids(string: Connection, genes: list[str]) -> tuple[list[str], list[str]]:
    """STRING's IDs, and notes where it has another name, as SEPT9 for SEPTIN9, or guesses."""
    rows = {
        row["queryIndex"]: row for row in reversed(_call_string(string, "get_string_ids", genes, limit=1, echo_query=1))
    }
    notes = []
    for index, gene in enumerate(genes):
        if index not in rows:
            notes.append(f"STRING does not know {gene}.")
        elif rows[index]["preferredName"].upper() != gene.upper():
            notes.append(f"STRING took {gene} for {rows[index]['preferredName']}.")
    return [rows[index]["stringId"] for index in range(len(genes)) if index in rows], notes


def _call_string(string: Connection, method: str, identifiers: list[str], **params: int) -> list[dict[str, Any]]:
    fixed = {"identifiers": "\r".join(identifiers), "species": 9606, "caller_identity": CALLER}
    rows = string.get(method, fixed | params, may_be_absent=True) if identifiers else None
    return [] if rows is None else rows


def _interactions(rows: list[dict[str, Any]]) -> list[Interaction]:
    pairs = {frozenset((row["stringId_A"], row["stringId_B"])): row for row in rows}
    return [
        Interaction(
            gene=row["preferredName_A"],
            partner=row["preferredName_B"],
            score=row["score"],
            evidence={title: row[name] for name, title in _EVIDENCE.items() if row.get(name)},
        )
        for row in sorted(pairs.values(), key=lambda row: -row["score"])
    ]
