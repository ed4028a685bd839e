"""A VCF's records, as one row for each sample and alternate allele."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.genome import MAX_POSITION, canonical_name
from lb_assets.formats.text_blocks import count_lines
from lb_assets.formats.variant_columns import annotation_roles
from lb_assets.formats.variant_rows import (
    BASES,
    NOT_A_SMALL_VARIANT,
    Counts,
    VariantFile,
    annotation_values,
    trim_alleles,
    variant_frame,
)
from lb_assets.formats.vcf_counts import FORMAT_FRACTIONS, Fields, allele_counts
from lb_assets.formats.vcf_header import VcfHeader, read_vcf_header, split_fields, vcf_lines

_NO_ALLELE = (".", "<NON_REF>", "<*>")
_ROWS_AT_ONCE = 50_000
_MIN_READS_UNCALLED = 3
_annotation_roles = cache(annotation_roles)


def read_vcf(path: Path) -> VariantFile:
    header = read_vcf_header(path)
    samples = len(header.samples) or 1
    limits.GENOTYPES.check(samples * count_lines(path, limits.GENOTYPES.most // samples), path.name)
    found = VariantFile(variant_frame([]), header.samples, header.genome_build)
    rows: list[dict[str, Any]] = []
    for number, line in vcf_lines(path):
        if line.lstrip('"').startswith("#"):
            continue
        try:
            rows += (row | {"line": number} for row in _record_rows(split_fields(line), header, found.skipped))
        except ValueError as error:
            raise InputError(f"{path.name}, line {number:,}: {error}.") from error
        if len(rows) >= _ROWS_AT_ONCE:
            found.rows, rows = found.rows.vstack(variant_frame(rows)), []
    found.rows = found.rows.vstack(variant_frame(rows))
    return found


def _record_rows(cells: list[str], header: VcfHeader, skipped: Counter[str]) -> Iterator[dict[str, Any]]:
    expected = 9 + len(header.columns) if header.columns else 8
    if len(cells) < expected or (header.columns and len(cells) > expected):
        raise ValueError(f"{len(cells)} fields where the header has {expected}")
    if not cells[1].isdecimal() or float(cells[1]) > MAX_POSITION:
        raise ValueError(f"{cells[1]!r} is not a position")
    ref, alts = cells[3].upper(), re.split("[,/]", cells[4].upper())  # VarScan2 writes A/T
    if all(alt in _NO_ALLELE for alt in alts):
        skipped["without an alternate allele"] += 1
        return
    info = {key: value for key, _, value in (entry.partition("=") for entry in cells[7].split(";"))}
    formats: dict[str, Fields] = {
        name: dict(zip(cells[8].split(":"), cell.split(":"), strict=False))
        for name, cell in zip(header.columns, cells[9:], strict=False)
    }
    counts = _specimen_counts(formats, info, ref, alts)
    for index, alt in enumerate(alts):
        if not (BASES.fullmatch(ref) and BASES.fullmatch(alt)) or alt == ref:
            skipped.update([] if alt in _NO_ALLELE else [NOT_A_SMALL_VARIANT])
            continue
        shared = dict(zip(("pos", "ref", "alt"), trim_alleles(int(cells[1]), ref, alt), strict=True))
        shared |= {"chrom": canonical_name(cells[0]), "qual": None if cells[5] in (".", "") else float(cells[5])}
        shared |= {"filter": None if cells[6] in (".", "") else cells[6]} | _annotations(info, header, alts, index)
        shared |= counts[header.normal][index].columns("normal_") if header.normal else {}
        # Mutect2 gives every sample of a joint call the genotype 0/1, even for one wrong read.
        most = max(counts[sample][index].alt_count or 0 for sample in header.samples or [""])
        for sample in header.samples or [""]:
            own, genotype = counts[sample][index], formats.get(sample, {}).get("GT")
            called = _is_called(own, genotype, index + 1, is_joint=len(header.samples) > 1)
            is_stray = own.alt_count is not None and own.alt_count < min(most, _MIN_READS_UNCALLED)
            yield shared | own.columns() | {"sample": sample or None, "called": called and not is_stray}


def _specimen_counts(formats: dict[str, Fields], info: Fields, ref: str, alts: list[str]) -> dict[str, list[Counts]]:
    """INFO pools the samples, so it is read only where there is one. Its AF is of reads only beside LoFreq's DP4."""
    counts = {name: allele_counts(fields, ref, alts, FORMAT_FRACTIONS) for name, fields in formats.items()}
    if len(formats) > 1 or any(own.fields for found in counts.values() for own in found):
        return counts
    fractions = ("VAF", "AF") if "VD" in info or ("DP4" in info and not formats) else ("VAF",)
    pooled = allele_counts(info, ref, alts, fractions)
    return counts if counts and not any(own.fields for own in pooled) else {next(iter(formats), ""): pooled}


def _is_called(counts: Counts, genotype: str | None, allele: int, *, is_joint: bool) -> bool:
    """A joint call lists every sample at every site, and Ion Torrent every hotspot, so there the genotype decides.

    Elsewhere the counts may overrule it: a diploid genotype has no room for a low fraction.
    """
    alleles = re.split("[/|]", genotype or ".")
    evidence = counts.vaf if counts.alt_count is None else counts.alt_count
    is_faint = counts.alt_count is not None and counts.alt_count < _MIN_READS_UNCALLED
    if set(alleles) != {"."} and (is_joint or evidence is None or is_faint or counts.fields == "FRO,FAO"):
        return str(allele) in alleles and evidence != 0
    return not is_joint if evidence is None else evidence > 0


def _annotations(info: Fields, header: VcfHeader, alts: list[str], index: int) -> dict[str, Any]:
    cells = {}
    for role, key in _annotation_roles(tuple(info)).items():
        values = info[key].split(",")
        cells[role] = values[index if len(values) == len(alts) else 0]
    for key, names in header.effects.items():
        effects = [dict(zip(names, entry.split("|"), strict=False)) for entry in info.get(key, "").split(",")]
        if len(alts) > 1:  # VEP drops the base before an indel
            spelled = alts[index] if any(e.get("Allele") == alts[index] for e in effects) else alts[index][1:] or "-"
            effects = [effect for effect in effects if effect.get("Allele") == spelled]
        chosen = max(effects, key=lambda e: (e.get("PICK") == "1", e.get("CANONICAL") == "YES"), default={})
        cells |= {
            role: unquote(chosen[name]) for role, name in _annotation_roles(tuple(names)).items() if chosen.get(name)
        }
    return annotation_values(cells)
