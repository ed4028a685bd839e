"""The look-ups and their cache. Every text passes `public_query` here, before the cache or a service sees it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lb_agent.knowledge import clinvar, europe_pmc, services
from lb_agent.knowledge.clinvar import check_allele, is_at, is_protein_change, short_change, with_allele
from lb_agent.knowledge.genes import (
    ACCESSION,
    PATHWAY_ID,
    PDB_ID,
    download_cif,
    find_gene,
    genes_in_pathway,
    network,
    partners,
    pathways_of_proteins,
    pdb_name,
    predicted_structures,
    read_entry,
    read_pathway,
    read_protein,
    search_entries,
    search_genes,
    search_pathways,
    search_proteins,
)
from lb_agent.knowledge.guard import public_query
from lb_agent.knowledge.records import (
    FORMAT_VERSION,
    Answer,
    Disease,
    Gene,
    Interaction,
    Item,
    Paper,
    Pathway,
    PdbEntry,
    PredictedStructure,
    Protein,
    Variant,
)
from lb_agent.knowledge.services import Connection, Found, Service
from lb_assets.errors import InputError
from lb_assets.formats.files import digest, write_text
from lb_assets.home import lb_home
from lb_assets.wording import listing

MAX_AGE = timedelta(days=7)
MAX_RESULTS = 1000

MAX_PAPERS = 8
_MAX_NETWORK = 100
_AN_ACCESSION = "a UniProt accession, as P15056"

_CHROMOSOME = re.compile(r"(?:CHR)?(1\d|2[0-2]|[1-9XY])")
_SITE = re.compile(r"(\w+)[:-](\d+)[ :-]?([ACGT]+)[>:/-]([ACGT]+)")


class CachedLookups:
    """The base of the look-up classes. An answer is kept whole, with its date, and never used past its time."""

    def __init__(self, path: str | Path | None = None, *, refresh: bool = False, timeout: float = 20) -> None:
        if not 0 < timeout <= 3600:
            raise InputError("The time-out must be over 0 and at most 3600 seconds.")
        self.path = Path(path).expanduser() if path else lb_home() / "lookups" / "answers"
        self.refresh, self.timeout = refresh, timeout

    def _ask(self, service: Service, kind: type[Item], read: Callable[..., Found[Item]], *query: Any) -> Answer[Item]:
        model = Answer[kind]  # type: ignore[valid-type]
        file = self.path / service.name / f"{digest(FORMAT_VERSION, service.address, read.__name__, query)}.json"
        with suppress(FileNotFoundError, ValidationError):
            kept = model.model_validate_json(file.read_bytes())
            if not self.refresh and timedelta(0) <= datetime.now(UTC) - kept.retrieved < MAX_AGE:
                return kept.model_copy(update={"from_cache": True})
        connection = Connection(service, self.timeout)
        try:
            found = read(connection, *query)
            answer = model(source=service.title, retrieved=datetime.now(UTC).replace(microsecond=0), **vars(found))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise connection.failure("sent a reply in a form that is not known") from error
        write_text(file, answer.model_dump_json())
        return answer


class GeneDB(CachedLookups):
    """Look up human genes (MyGene.info), pathways (Reactome) and interactions (STRING).

    Args:
        path: The folder of the cache; by default under `LB_HOME`.
        refresh: Ask the service whatever the cache holds.
        timeout: The seconds to wait for each reply.

    Example:
        >>> GeneDB().get_gene("BRAF").items[0].chrom  # doctest: +SKIP
        'chr7'
    """

    def get_gene(self, name: str, *, aliases: bool = True) -> Answer[Gene]:
        """By symbol, or Ensembl, Entrez or UniProt ID. An alias can belong to several genes."""
        return self._ask(services.MYGENE, Gene, find_gene, public_query(name), aliases)

    def search(self, query: str, max_results: int = 10) -> Answer[Gene]:
        return self._ask(services.MYGENE, Gene, search_genes, public_query(query), _within_limit(max_results))

    def get_pathways(self, gene: str) -> Answer[Pathway]:
        """The lowest-level pathways that a gene's protein takes part in."""
        found = self.get_gene(gene)
        if len(symbols := sorted({hit.symbol for hit in found.items})) != 1:
            raise InputError(f"That name is of {' and '.join(symbols) or 'no human gene'}. Give one gene's symbol.")
        accessions = sorted({accession for hit in found.items for accession in hit.uniprot})
        answer = self._ask(services.REACTOME, Pathway, pathways_of_proteins, accessions)
        answer.notes += found.notes if accessions else [f"{symbols[0]} has no reviewed protein to look for."]
        return answer

    def search_pathways(self, query: str, max_results: int = 10) -> Answer[Pathway]:
        words, limit = public_query(query), _within_limit(max_results)
        return self._ask(services.REACTOME, Pathway, search_pathways, words, limit)

    def get_pathway(self, pathway_id: str) -> Answer[Pathway]:
        """With its summary, events and participants."""
        pathway = _identifier(pathway_id, PATHWAY_ID, "a Reactome ID, as R-HSA-5673001")
        return self._ask(services.REACTOME, Pathway, read_pathway, pathway)

    def search_by_pathway(self, pathway: str) -> Answer[str]:
        """The symbols of the genes in a pathway, given by its whole name or its ID."""
        return self._ask(services.REACTOME, str, genes_in_pathway, public_query(pathway))

    def get_interactions(self, gene: str, max_results: int = 10, *, min_score: float = 0.4) -> Answer[Interaction]:
        query = public_query(gene), _score(min_score), _within_limit(max_results)
        return self._ask(services.STRING, Interaction, partners, *query)

    def get_network(self, genes: Sequence[str], *, min_score: float = 0.4) -> Answer[Interaction]:
        """The interactions among these genes."""
        names = genes.replace(",", " ").split() if isinstance(genes, str) else genes
        if not 1 <= len(names) <= _MAX_NETWORK:
            raise InputError(f"A network takes 1 to {_MAX_NETWORK} genes.")
        return self._ask(services.STRING, Interaction, network, [*map(public_query, names)], _score(min_score))


class ProteinDB(CachedLookups):
    """Look up proteins (UniProt), and their predicted (AlphaFold DB) and measured (RCSB PDB) structures.

    Args:
        path: The folder of the cache; by default under `LB_HOME`.
        refresh: Ask the service whatever the cache holds.
        timeout: The seconds to wait for each reply.

    Example:
        >>> ProteinDB().get_protein("P15056").items[0].genes  # doctest: +SKIP
        ['BRAF']
    """

    def get_protein(self, accession: str) -> Answer[Protein]:
        accession = _identifier(accession, ACCESSION, _AN_ACCESSION)
        return self._ask(services.UNIPROT, Protein, read_protein, accession)

    def search(self, query: str, max_results: int = 10) -> Answer[Protein]:
        """Reviewed human proteins that have all these words."""
        words, limit = public_query(query), _within_limit(max_results)
        return self._ask(services.UNIPROT, Protein, search_proteins, words, limit)

    def get_structure(self, accession: str) -> Answer[PredictedStructure]:
        accession = _identifier(accession, ACCESSION, _AN_ACCESSION)
        return self._ask(services.ALPHAFOLD, PredictedStructure, predicted_structures, accession)

    def search_pdb(self, query: str, max_results: int = 10, *, resolution_max: float | None = None) -> Answer[str]:
        """PDB IDs, best match first."""
        if resolution_max is not None and not 0 < resolution_max < 1000:
            raise InputError("Give the resolution in ångströms, as 2.5.")
        words, limit = public_query(query), _within_limit(max_results)
        return self._ask(services.RCSB_SEARCH, str, search_entries, words, resolution_max, limit)

    def get_pdb_entry(self, pdb_id: str) -> Answer[PdbEntry]:
        pdb_id = pdb_name(_identifier(pdb_id, PDB_ID, "a PDB ID, as 2NZT or pdb_00002nzt"))
        return self._ask(services.RCSB_DATA, PdbEntry, read_entry, pdb_id)

    def download_structure(self, identifier: str, folder: str | Path) -> Path:
        """The mmCIF file of a PDB entry, or of an accession's AlphaFold model."""
        if PDB_ID.fullmatch(name := public_query(identifier).upper()):
            files = Connection(services.RCSB_FILES, self.timeout)
            return download_cif(files, "download", f"{pdb_name(name)}.cif", Path(folder))
        if not (models := [model for model in self.get_structure(name).items if model.accession == name]):
            raise InputError(f"AlphaFold DB has no model of {name}.")
        files = Connection(services.ALPHAFOLD, self.timeout)
        return download_cif(files, "files", models[0].cif_url.rpartition("/")[2], Path(folder))


class LiteratureDB(CachedLookups):
    """Look up papers and citations (Europe PMC). Only titles and abstracts are read.

    Args:
        path: The folder of the cache; by default under `LB_HOME`.
        refresh: Ask the service whatever the cache holds.
        timeout: The seconds to wait for each reply.

    Example:
        >>> citing = LiteratureDB().get_citations("PMID:20516115").items  # doctest: +SKIP
    """

    def search(self, query: str, max_results: int = 10, *, since: date | str | None = None) -> Answer[Paper]:
        """`query` is in Europe PMC's search syntax. `since` is the earliest day of publication, or a year."""
        if query.count("(") != query.count(")") or query.count('"') % 2:
            raise InputError("The query has a bracket or a quotation mark without its partner.")
        asked = public_query(query), _day(since), _within_limit(max_results)
        return self._ask(services.EUROPE_PMC, Paper, europe_pmc.search_papers, *asked)

    def get_paper(self, identifier: str) -> Answer[Paper]:
        """By PubMed ID, PMC ID or DOI."""
        query = europe_pmc.identifier_query(public_query(identifier))
        return self._ask(services.EUROPE_PMC, Paper, europe_pmc.search_papers, query, None, 1)

    def get_citations(self, identifier: str, max_results: int = 25) -> Answer[Paper]:
        """The papers that cite this one."""
        return self._linked(identifier, "citations", max_results)

    def get_references(self, identifier: str, max_results: int = 25) -> Answer[Paper]:
        """The papers that this one cites."""
        return self._linked(identifier, "references", max_results)

    def _linked(self, identifier: str, link: str, max_results: int) -> Answer[Paper]:
        query = europe_pmc.identifier_query(public_query(identifier))
        return self._ask(services.EUROPE_PMC, Paper, europe_pmc.linked_papers, query, link, _within_limit(max_results))


class ClinicalDB(CachedLookups):
    """Look up variants and diseases (ClinVar). Alleles are matched on this machine.

    Args:
        path: The folder of the cache; by default under `LB_HOME`.
        refresh: Ask the service whatever the cache holds.
        timeout: The seconds to wait for each reply.

    Example:
        >>> ClinicalDB().get_variant("rs113488022", allele="V600E").items[0].genes  # doctest: +SKIP
        ['BRAF']
    """

    def get_variant(self, variant: str, allele: str | None = None, *, build: str | None = None) -> Answer[Variant]:
        """By rsID, ClinVar accession, "BRAF V600E", or "chr7:140753336 A>T" with its `build`.

        An rsID gives all its alleles, unless `allele` chooses: V600E, c.1799T>A, or A>T on the forward strand.
        """
        query = public_query(variant)
        if site := _SITE.fullmatch(query.upper()):
            return self.get_variant_at(site[1], int(site[2]), site[3], site[4], build=build or "")
        name, _, rest = query.replace(":", " ").partition(" ")
        name, stated = name.upper(), allele or rest
        allele = check_allele(stated) if stated else None
        if re.fullmatch(r"RS\d+", name) and not (name == "RS1" and allele):  # RS1 is a gene too
            answer = self._candidates(name.lower())
            candidates = [hit for hit in answer.items if name.lower() in hit.rsids]
        elif number := re.fullmatch(r"VCV0*(\d+)(\.\d+)?", name):
            answer = self._candidates(f"{number[1]}[uid]")
            candidates = [hit for hit in answer.items if hit.accession == f"VCV{number[1]:0>9}"]
        elif allele and re.fullmatch(r"[A-Z][A-Z\d-]+", name) and (is_protein_change(allele) or allele[:2] == "c."):
            change = public_query(short_change(allele) if is_protein_change(allele) else allele)
            answer = self._candidates(f"{name}[gene] AND {clinvar.phrase(change)}")
            candidates = [hit for hit in answer.items if name in map(str.upper, hit.genes)]
        else:
            raise InputError("Give a variant as rs113488022, VCV000013961, 'BRAF V600E' or 'chr7:140753336 A>T'.")
        chosen = with_allele(candidates, allele) if allele else candidates
        return _narrowed(answer, chosen, _allele_notes(candidates, chosen, allele))

    def get_variant_at(self, chrom: str, pos: int, ref: str, alt: str, *, build: str) -> Answer[Variant]:
        """A variant as in a VCF. The service is told a stretch of the genome, but not the position or the alleles."""
        build = {name.lower(): short for name, short in clinvar.BUILDS.items()}.get(build.lower(), build.lower())
        if build not in clinvar.BUILDS.values():
            raise InputError("A position needs its genome build: hg19 or hg38.")
        if not (chromosome := _CHROMOSOME.fullmatch(chrom.upper())) or not 0 < pos < 250_000_000:
            raise InputError("Give a position on chromosome 1 to 22, X or Y.")
        answer = self._candidates(clinvar.stretch_term(chromosome[1], pos, build))
        chosen = [hit for hit in answer.items if is_at(hit, pos, ref.upper(), alt.upper(), build)]
        others = [hit for hit in answer.items if hit.positions.get(build) == pos]
        return _narrowed(answer, chosen, [] if chosen else _allele_notes(others, [], alt))

    def search_disease(self, disease: str, max_results: int = 10) -> Answer[Variant]:
        """Variants that have been reported for a disease, whatever their classification."""
        term = f"{clinvar.phrase(public_query(disease))}[dis]"
        return self._ask(services.CLINVAR, Variant, clinvar.search_variants, term, _within_limit(max_results))

    def search_omim(self, disease: str, max_results: int = 10) -> Answer[Disease]:
        """Diseases of that name, with their OMIM numbers and genes as ClinVar's pathogenic variants give them."""
        return self._ask(
            services.CLINVAR, Disease, clinvar.search_diseases, public_query(disease), _within_limit(max_results)
        )

    def _candidates(self, term: str) -> Answer[Variant]:
        return self._ask(services.CLINVAR, Variant, clinvar.all_variants, term)


def search_literature(query: str, since: date | str | None = None, max_results: int = 5) -> Answer[Paper]:
    """Find papers in Europe PMC, with their abstracts.

    Args:
        query: Public terms only, in Europe PMC's search syntax.
        since: The earliest day, month or year of publication.
        max_results: From 1 to 8.

    Example:
        >>> papers = search_literature("ctDNA residual disease", since="2024-01").items  # doctest: +SKIP
    """
    return LiteratureDB().search(query, _within_limit(max_results, MAX_PAPERS), since=since)


def _identifier(text: str, form: re.Pattern[str], wanted: str) -> str:
    if not form.fullmatch(identifier := public_query(text).upper()):
        raise InputError(f"Give {wanted}.")
    return identifier


def _score(score: float) -> float:
    if not 0 <= score <= 1:
        raise InputError("The least score must be from 0 to 1.")
    return score


def _day(since: date | str | None) -> date | None:
    try:
        return date.fromisoformat((str(since) + "-01-01")[:10]) if since else None
    except ValueError as error:
        raise InputError("Give the start date as 2024, 2024-06 or 2024-06-30.") from error


def _narrowed(answer: Answer[Variant], chosen: list[Variant], notes: list[str]) -> Answer[Variant]:
    return answer.model_copy(update={"items": chosen, "total": len(chosen), "notes": notes})


def _allele_notes(candidates: list[Variant], chosen: list[Variant], allele: str | None) -> list[str]:
    if candidates and not chosen:
        others = listing(f"{hit.title} ({hit.spdi})" if hit.spdi else hit.title for hit in candidates)
        return [f"ClinVar has no record of that allele. It has {others}."]
    if len(chosen) > 1:
        return ["These are different alleles, each with its own classifications. Name one to choose it."]
    if chosen and allele and is_protein_change(allele) and chosen[0].protein_change != short_change(allele):
        return [f"{short_change(allele)} is its name on another transcript than that of the title."]
    return []


def _within_limit(max_results: int, most: int = MAX_RESULTS) -> int:
    if not 1 <= max_results <= most:
        raise InputError(f"Ask for 1 to {most:,} results, not {max_results:,}.")
    return max_results
