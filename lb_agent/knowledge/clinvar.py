"""Variants and diseases from ClinVar, through NCBI's E-utilities, and whether a record is of a given allele."""

import os
import re
from collections import Counter, defaultdict
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import Element

from lb_agent.knowledge.records import Classification, Condition, Disease, Variant
from lb_agent.knowledge.services import (
    CALLER,
    KEY_VARIABLE,
    PAGE_SIZE,
    Connection,
    Found,
    plain,
    read_offsets,
    whole,
)
from lb_assets.errors import InputError

_ONE_LETTER = {
    "ALA": "A", "ARG": "R", "ASN": "N", "ASP": "D", "CYS": "C", "GLN": "Q", "GLU": "E", "GLY": "G", "HIS": "H",
    "ILE": "I", "LEU": "L", "LYS": "K", "MET": "M", "PHE": "F", "PRO": "P", "SER": "S", "THR": "T", "TRP": "W",
    "TYR": "Y", "VAL": "V", "TER": "*",
}  # fmt: skip
_THREE_LETTERS = re.compile("|".join(["DEL", "INS", "DUP", "FS", *_ONE_LETTER]))
_BASES = re.compile(r"(?:([ACGT]+)[>/])?([ACGT]+)")
_PROTEIN_CHANGE = re.compile(r"[A-Z*]\d+\S+")

BUILDS = {"GRCh37": "hg19", "GRCh38": "hg38"}
MAX_CANDIDATES = 2000
_DISEASE_RECORDS = 500
_GRID, _MARGIN = 100, 25
STRETCH = _GRID + 2 * _MARGIN
_NO_DATE = "1/01/01"
_PATHOGENIC = "clinsig pathogenic"


def search_variants(ncbi: Connection, term: str, limit: int) -> Found[Variant]:
    ids = _search(ncbi, term, limit)
    return Found(_summaries(ncbi, ids.items), ids.total, ids.notes)


def all_variants(ncbi: Connection, term: str) -> Found[Variant]:
    """Every hit, for matching an allele: among some of them, no match would not mean no record."""
    ids = _search(ncbi, term, MAX_CANDIDATES, loosely=True)
    if len(ids.items) < (ids.total or 0):
        raise ncbi.failure(f"has {ids.total:,} records for that query, and only {len(ids.items):,} could be read")
    return whole(_summaries(ncbi, ids.items), *ids.notes)


def stretch_term(chromosome: str, pos: int, build: str) -> str:
    """The query for a stretch, which is the same for a hundred positions. Its margin is for shifted indels."""
    start = pos // _GRID * _GRID - _MARGIN
    field = "chrpos37" if build == "hg19" else "chrpos38"
    return f"{chromosome}[chr] AND {max(start, 1)}:{start + STRETCH - 1}[{field}]"


def phrase(text: str) -> str:
    return '"{}"'.format(" ".join(re.sub(r'["\[\]]', " ", text).split()))


def search_diseases(ncbi: Connection, name: str, limit: int) -> Found[Disease]:
    """Diseases of that name, with the genes of their variants. One that spans several genes names none."""
    variants = search_variants(ncbi, f'{phrase(name)}[dis] AND "{_PATHOGENIC}"[Properties]', _DISEASE_RECORDS)
    if variants.notes and not variants.items:
        return Found([], 0, variants.notes)
    words = [word for word in re.findall(r"\w+", name.casefold()) if word != "s"]
    conditions: dict[str, Condition] = {}
    genes: dict[str, Counter[str]] = defaultdict(Counter)
    for variant in variants.items:
        if variant.germline and variant.germline.significance.startswith(("Pathogenic", "Likely pathogenic")):
            for condition in variant.germline.conditions:
                if all(word in condition.name.casefold() for word in words):
                    conditions[condition.name] = condition
                    genes[condition.name].update(variant.genes if len(variant.genes) == 1 else ())
    ranked = sorted(conditions, key=lambda title: -genes[title].total())
    diseases = [Disease(**dict(conditions[title]), genes=dict(genes[title].most_common())) for title in ranked]
    note = f"From {len(variants.items):,} of ClinVar's {variants.total:,} pathogenic records that match, not from OMIM."
    return Found(diseases[:limit], len(diseases), [note])


def _call(ncbi: Connection, tool: str, **params: Any) -> Any:
    identity = {"tool": CALLER, "email": os.environ.get("NCBI_EMAIL"), "api_key": os.environ.get(KEY_VARIABLE)}
    return ncbi.get(f"{tool}.fcgi", {"db": "clinvar", "retmode": "json"} | params | identity)


def _search(ncbi: Connection, term: str, limit: int, *, loosely: bool = False) -> Found[str]:
    """The IDs of the hits. For a term that it does not know, ESearch gives those of the rest of the query.

    They are no answer, unless the caller matches each record itself, and so can search `loosely` for a quoted phrase.
    """
    unknown: list[str] = []

    def page(start: int, size: int) -> Found[str] | None:
        reply = _call(ncbi, "esearch", term=term, retstart=start, retmax=size)
        if isinstance(reply, Element) and reply.findtext("Count") == "0":
            unknown.extend(one.text or "" for one in reply.iter() if one.tag.endswith("PhraseNotFound"))
            return None
        result = reply["esearchresult"]
        faults, warnings = result.get("errorlist", {}), result.get("warninglist", {})
        if error := result.get("ERROR") or faults.get("fieldsnotfound"):
            raise ncbi.failure("reported an error", str(error))
        unknown.extend(faults.get("phrasesnotfound", ()))
        if not (loosely and int(result["count"])):
            unknown.extend(warnings.get("quotedphrasesnotfound", ()))
        return None if unknown else Found(result["idlist"], int(result["count"]))

    found = read_offsets(page, limit, str, 5 * PAGE_SIZE)
    if _PATHOGENIC in str(unknown).replace("_", " "):
        raise ncbi.failure("no longer knows the filter", _PATHOGENIC)
    note = f"ClinVar does not know the term {plain(', '.join(unknown))}. Its records may be under another name."
    return Found([], 0, [note]) if unknown else found


def _summaries(ncbi: Connection, ids: list[str]) -> list[Variant]:
    variants = []
    for batch in (ids[start : start + PAGE_SIZE] for start in range(0, len(ids), PAGE_SIZE)):
        result = _call(ncbi, "esummary", id=",".join(batch))["result"]
        for record in (result[uid] for uid in batch):
            if "error" in record:
                raise ncbi.failure("reported an error", record["error"])
            variants.append(_variant(record))
    return variants


def _variant(record: dict[str, Any]) -> Variant:
    parts = record["variation_set"]
    only = parts[0] if len(parts) == 1 else {}
    protein = re.search(r"\((p\.\S+)\)$", record["title"]) if only else None
    links = (link for part in parts for link in part.get("variation_xrefs", ()))
    places = (place for place in only.get("variation_loc", ()) if place["assembly_name"] in BUILDS and place["start"])
    return Variant(
        accession=record["accession"],
        title=plain(record["title"]),
        genes=[gene["symbol"] for gene in record["genes"]],
        protein_change=short_change(protein[1]) if protein else None,
        isoform_changes=re.findall(r"[^,\s]+", record.get("protein_change", "")) if only else [],
        coding_change=_coding_change(plain(only.get("cdna_change") or "")) or None,
        rsids=[f"rs{link['db_id']}" for link in links if link["db_source"] == "dbSNP"],
        spdi=only.get("canonical_spdi") or None,
        positions={BUILDS[place["assembly_name"]]: place["start"] for place in places},
        frequencies={entry["source"]: entry["value"] for entry in only.get("allele_freq_set", ()) if entry["value"]},
        germline=_classification(record["germline_classification"]),
        clinical_impact=_classification(record["clinical_impact_classification"]),
        oncogenicity=_classification(record["oncogenicity_classification"]),
    )


def _classification(given: dict[str, Any]) -> Classification | None:
    if not given.get("description"):
        return None
    day = given["last_evaluated"].partition(" ")[0]
    return Classification(
        significance=plain(given["description"]),
        review_status=given["review_status"],
        evaluated=None if day in ("", _NO_DATE) else datetime.strptime(day, "%Y/%m/%d").date(),
        conditions=[_condition(trait) for trait in given["trait_set"]],
    )


def _condition(trait: dict[str, Any]) -> Condition:
    omim, medgen = (
        [link["db_id"] for link in trait["trait_xrefs"] if link["db_source"] == source] for source in ("OMIM", "MedGen")
    )
    return Condition(name=plain(trait["trait_name"]), omim=omim, medgen=next(iter(medgen), None))


def short_change(change: str) -> str:
    """V600E for p.Val600Glu or p.v600e, and Q1756fs for p.Gln1756ProfsTer74, as ClinVar names them."""
    text = change.upper().removeprefix("P.").strip("()")
    text = _THREE_LETTERS.sub(lambda m: _ONE_LETTER.get(m[0], m[0].lower()), text)
    return re.sub(r"X$", "*", re.sub(r"(?<=\d)[A-Z]?fs.*", "fs", text))


def is_protein_change(text: str) -> bool:
    return bool(_PROTEIN_CHANGE.fullmatch(short_change(text)))


def _coding_change(name: str) -> str:
    """c.143-2A>C for NM_003120.3(SPI1):c.143-2A>C. Any other text stays as it is.

    ClinVar leaves out the bases of c.5266dupC and c.68_69delAG, and the length of c.2235_2249del15.
    """
    change = found[1] if (found := re.search(r":(c\.\S+)", name)) else name
    return re.sub(r"(?i)^(c\..*?(?:del|dup))(?:[ACGT]+|\d+)", r"\1", change)


def check_allele(allele: str) -> str:
    allele = "".join(allele.split())
    allele = _coding_change(allele) if allele.lower().startswith("c.") else allele  # a transcript would go unchecked
    if not (_BASES.fullmatch(allele.upper()) or allele.lower().startswith("c.") or is_protein_change(allele)):
        raise InputError("Give the allele as V600E, as c.1799T>A, or by its bases on the forward strand, as A>T or T.")
    return allele


def with_allele(variants: list[Variant], allele: str) -> list[Variant]:
    """The variants of this allele. Other transcripts count only if no record's own has the change."""
    if bases := _BASES.fullmatch(allele.upper()):
        alleles = ((variant, variant.spdi.split(":")[2:]) for variant in variants if variant.spdi)
        return [variant for variant, (ref, alt) in alleles if alt == bases[2] and bases[1] in (None, ref)]
    if allele.lower().startswith("c."):
        return [
            variant for variant in variants if _coding_change(variant.coding_change or "").upper() == allele.upper()
        ]
    change = short_change(allele)
    own = [variant for variant in variants if variant.protein_change == change]
    return own or [variant for variant in variants if change in variant.isoform_changes]


def is_at(variant: Variant, pos: int, ref: str, alt: str, build: str) -> bool:
    """Whether the record is of this variant of a VCF. An SPDI spans the whole repeat, so any alignment fits."""
    if not variant.spdi or not {build, "hg38"} <= variant.positions.keys():
        return False
    _, start, deleted, inserted = variant.spdi.split(":")
    while ref and alt and ref[0] == alt[0]:
        pos, ref, alt = pos + 1, ref[1:], alt[1:]
    while ref and alt and ref[-1] == alt[-1]:
        ref, alt = ref[:-1], alt[:-1]
    offset = pos - 1 - (int(start) + variant.positions[build] - variant.positions["hg38"])
    end = offset + len(ref)
    fits = 0 <= offset <= end <= len(deleted) and deleted[offset:end] == ref
    return fits and deleted[:offset] + alt + deleted[end:] == inserted
