"""A VCF's header, and its records as one row for each sample and alternate allele."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.decompress import open_decompressed
from lb_assets.formats.genome import MAX_POSITION, build_from_lengths, canonical_name
from lb_assets.formats.text_blocks import BLOCK_BYTES, count_lines
from lb_assets.formats.variants.alterations import GAIN, LOSS
from lb_assets.formats.variants.columns import annotation_roles
from lb_assets.formats.variants.rows import (
    BASES,
    FAILED_ALTERATION,
    NOT_A_SMALL_VARIANT,
    Alteration,
    Counts,
    VariantFile,
    annotation_values,
    named_build,
    shared_length,
    trim_alleles,
    variant_frame,
)
from lb_assets.formats.variants.vcf_counts import (
    FORMAT_FRACTIONS,
    ION_MOLECULES,
    OTHER_RECORD,
    Fields,
    allele_counts,
    genotype,
    pooled,
    unsplit_alleles,
)
from lb_assets.wording import listing

_NAMES_NORMAL = re.compile(r"(?<![a-z])(normal|wbc|buffy|germline|pbmc)(?![a-z])", re.IGNORECASE)
_NAMES_TUMOUR = re.compile(r"(?<![a-z])(tumou?r|plasma|c[ft]dna)(?![a-z])", re.IGNORECASE)
_PAIR = re.compile(r"(|.*[\d._-])N\d*\t\1(T|P|cfDNA|plasma|tumou?r)\d*", re.IGNORECASE)  # P1_N and P1_T


@dataclass(frozen=True)
class VcfHeader:
    """`columns` are all sample columns, and `normals` has the matched normals of each that is not one itself.

    `effects` has the subfields of VEP's CSQ and SnpEff's ANN. `is_of_copies` for a caller of gains and losses.
    """

    columns: list[str]
    normals: dict[str, list[str]]
    genome_build: str | None
    effects: dict[str, list[str]]
    is_of_copies: bool

    @property
    def samples(self) -> list[str]:
        return list(self.normals)


def vcf_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    with _opened(path) as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.LINE_BYTES.most + 2), ""), 1):
            limits.LINE_BYTES.check(len(line) - 1, path.name)
            if kept := line.strip():
                yield number, kept


def _opened(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_decompressed(path), "utf-8-sig", errors="replace")


def split_fields(line: str) -> list[str]:
    return [cell.strip(' "') for cell in line.split("\t")] if "\t" in line else line.split()


def read_vcf_header(path: Path) -> VcfHeader:
    lines, meta, size = vcf_lines(path), [], 0
    for _, line in lines:
        if not line.lstrip('"').startswith("##"):
            break
        meta.append(line)
        limits.HEADER_ENTRIES.check(len(meta), path.name)
        limits.HEADER_BYTES.check(size := size + len(line), path.name)
    else:
        line = ""
    if not line.upper().startswith("#CHROM"):
        raise InputError(f"{path.name} has no #CHROM line before its records.")
    columns, text = split_fields(line)[9:], "\n".join(meta)
    limits.SAMPLES.check(len(columns), path.name)
    if len(set(columns)) < len(columns):
        raise InputError(f"{path.name} has two sample columns of one name: {listing(columns)}.")
    contigs = re.findall(r"^##contig=<ID=([^,>\n]++).*?length=(\d{1,18})", text, re.MULTILINE)
    build = build_from_lengths({canonical_name(name): int(length) for name, length in contigs})
    if not contigs:
        build = named_build(" ".join(re.findall("^##reference=.*", text, re.MULTILINE)))
    described = re.findall(r"^##INFO=<ID=(CSQ|ANN),.*?(?:Format|annotations): *'?([^\"']+)", text, re.MULTILINE)
    effects = {key: [name.strip() for name in names.split("|")] for key, names in described}
    normals = _normal_columns(path, columns, text, next(lines, (0, ""))[1])
    is_of_copies = bool(re.search(r"^##FORMAT=<ID=(SM|FC),.*(?i:copy ratio|fold change)", text, re.MULTILINE))
    return VcfHeader(columns, _match_normals(columns, normals, text), build, effects, is_of_copies)


def _match_normals(columns: list[str], normals: list[str], header: str) -> dict[str, list[str]]:
    """Tumours may be of different people, so each has the normals named most like it, if that leaves none over."""
    tumours = [name for name in columns if name not in normals]
    pedigree = re.findall(r"^##PEDIGREE=<(?=.*?(?:Derived|ID)=([^,>]+)).*Original=([^,>]+)", header, re.MULTILINE)
    matched = {}
    for tumour in tumours:
        likeness = {
            name: ((tumour, name) in pedigree, shared_length(tumour, name), shared_length(tumour[::-1], name[::-1]))
            for name in normals
        }
        best = max(likeness.values(), default=None)
        matched[tumour] = [name for name in normals if likeness[name] == best]
    is_paired = len(tumours) > 1 and (pedigree or set().union(*matched.values()) == set(normals))
    return matched if is_paired else dict.fromkeys(tumours, normals)


def _normal_columns(path: Path, columns: list[str], header: str, first_record: str) -> list[str]:
    """By what the header says, or else by name. Never by position: callers disagree on the order."""
    tumours = re.findall(r"^##tumou?r_sample=(.+)", header, re.MULTILINE)
    normals = re.findall(r"^##normal_sample=(.+)", header, re.MULTILINE)
    by_name = [name for name in columns if _NAMES_NORMAL.search(name)]
    if len(columns) < 2:
        return []
    if (absent := [name for name in tumours if name not in columns]) and len(by_name) != 1:
        raise InputError(f"{path.name} says that its tumour is {absent[0]}, but its samples are {listing(columns)}.")
    normals += re.findall(r"^##PEDIGREE=<.*Original=([^,>]+)", header, re.MULTILINE)
    if 0 < len(stated := [name for name in columns if name in normals]) < len(columns):
        return stated
    if "STATUS=" in first_record:  # VarDict's paired mode
        tumours += re.findall(r"[\t;]SAMPLE=([^;\t]+)", first_record)
    if len(columns) == 2 and len(others := [name for name in columns if name not in tumours]) == 1:
        return others
    if len(columns) == 2:
        by_name = by_name or [one for one, other in (columns, columns[::-1]) if _PAIR.fullmatch(f"{one}\t{other}")]
    rest = [name for name in columns if name not in by_name]
    is_one_tumour = len(rest) == 1 and (len(columns) == 2 or rest[0] in tumours or _NAMES_TUMOUR.search(rest[0]))
    return by_name if is_one_tumour or (len(by_name) == 1 and _NAMES_NORMAL.fullmatch(by_name[0])) else []


_NO_ALLELE = (OTHER_RECORD, "<NON_REF>", "<*>")
_NO_ALTERNATE = "without an alternate allele"
_REFERENCE_LINE = r"^[^\t]*\t[0-9]{1,9}\t[^\t]*\t[^\t]*\t(?:\.|<NON_REF>|<\*>)\t"
_NO_FAILURE = frozenset({"", ".", "PASS", "SITE", "NA"})  # GATK's SITE leaves an allele to FILTER
_COPY_CHANGES = {"<DUP>": GAIN, "<DEL>": LOSS}
_GENE_KEYS, _RATIO_KEYS = ("SEGID", "ANT"), ("SM", "FC")  # of DRAGEN, and of TSO 500 before it
_ROWS_AT_ONCE = 50_000
_MIN_READS_UNCALLED = 3
_annotation_roles = cache(annotation_roles)


def read_vcf(path: Path) -> VariantFile:
    header = read_vcf_header(path)
    samples = len(header.samples) or 1
    if samples * count_lines(path, limits.GENOTYPES.most // samples) > limits.GENOTYPES.most:
        for records in accumulate(len(lines) for lines, _ in _record_lines(path, header)):
            limits.GENOTYPES.check(samples * records, path.name)
    found = VariantFile(variant_frame([]), header.samples, header.genome_build)
    rows: list[dict[str, Any]] = []
    for lines, reference_lines in _record_lines(path, header):
        found.skipped += Counter({_NO_ALTERNATE: reference_lines})
        for number, line in lines.iter_rows():
            try:
                rows += (row | {"line": number} for row in _record_rows(split_fields(line), header, found))
            except ValueError as error:
                raise InputError(f"{path.name}, line {number:,}: {error}.") from error
        if len(rows) >= _ROWS_AT_ONCE:
            found.rows, rows = found.rows.vstack(variant_frame(rows)), []
    found.rows = _with_depth_of_site(found.rows.vstack(variant_frame(rows)))
    found.lists_small_variants = len(found.rows) > 0 or not header.is_of_copies
    return found


def _record_lines(path: Path, header: VcfHeader) -> Iterator[tuple[pl.DataFrame, int]]:
    """Blocks of numbered records, each without its sound lines that have no alternate allele, and with their count.

    Nearly all lines of a gVCF are such, and are too many to look at one by one.
    """
    text, first = pl.col("text"), 1
    tabs = text.str.count_matches("\t", literal=True)
    is_reference = text.str.contains(_REFERENCE_LINE) & (
        tabs == 8 + len(header.columns) if header.columns else tabs >= 7
    )
    with _opened(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            block += stream.readline(limits.LINE_BYTES.most + 2)
            limits.LINE_BYTES.check(len(block) - block.rfind("\n", 0, -1) - 2, path.name)
            lines = (
                pl.Series("text", [block])
                .str.split("\n")[0]
                .str.strip_chars()
                .to_frame("text")
                .with_row_index("line", first)
            )
            records = lines.filter(text != "", ~text.str.contains('^"*#'))
            kept, first = records.filter(~is_reference), first + len(lines) - 1
            yield kept, len(records) - len(kept)


def _with_depth_of_site(rows: pl.DataFrame) -> pl.DataFrame:
    """The records that one was split into repeat its reference count, and each lacks the others' reads."""
    if not rows.select("sample", "chrom", "pos").is_duplicated().any():
        return rows
    for prefix in ("", "normal_"):
        alt, ref, depth = (pl.col(prefix + name) for name in ("alt_count", "ref_count", "depth"))
        is_part = ((pl.col("fields") == "AD") & (depth == ref + alt)).fill_null(False)
        site = [*map(pl.col, ("sample", "chrom", "pos")), ref, is_part.alias("is_part")]
        is_first = pl.struct(*site, "ref", "alt").is_first_distinct()
        rows = rows.with_columns(is_first=is_first)
        whole = ref + (alt * pl.col("is_first")).sum().over(site)
        is_split = is_part & (pl.col("is_first").sum().over(site) > 1) & (whole > 0)
        rows = rows.with_columns(
            pl.when(is_split).then(whole).otherwise(depth).alias(f"{prefix}depth"),
            pl.when(is_split).then(alt / whole).otherwise(f"{prefix}vaf").alias(f"{prefix}vaf"),
        ).drop("is_first")
    return rows


def _record_rows(cells: list[str], header: VcfHeader, found: VariantFile) -> Iterator[dict[str, Any]]:
    """Those of its small variants. What else it holds is added to `found`."""
    expected = 9 + len(header.columns) if header.columns else 8
    if len(cells) < expected or (header.columns and len(cells) > expected):
        raise ValueError(f"{len(cells)} fields where the header has {expected}")
    if not cells[1].isdecimal() or float(cells[1]) > MAX_POSITION:
        raise ValueError(f"{cells[1]!r} is not a position")
    ref, alts = cells[3].upper(), re.split("[,/]", cells[4].upper())  # VarScan2 writes A/T
    if all(alt in _NO_ALLELE for alt in alts):
        found.skipped[_NO_ALTERNATE] += 1
        return
    info = {key: value for key, _, value in (entry.partition("=") for entry in cells[7].split(";"))}
    formats: dict[str, Fields] = {
        name: dict(zip(cells[8].split(":"), cell.split(":"), strict=False))
        for name, cell in zip(header.columns, cells[9:], strict=False)
    }
    if cells[4] in _COPY_CHANGES and len(header.samples) < 2 and (gene := _first(info, _GENE_KEYS)):
        if cells[6] in _NO_FAILURE:
            sample = next(iter(header.samples), None)
            ratio = _first(formats.get(sample or "", {}), _RATIO_KEYS)
            change = Alteration(sample, gene, _COPY_CHANGES[cells[4]], fold_change=float(ratio) if ratio else None)
            found.alterations.append(change)
        else:
            found.skipped[FAILED_ALTERATION] += 1
        return
    listed, alts = len(alts), unsplit_alleles(list(formats.values()), info, alts)
    counts = _specimen_counts(formats, info, ref, alts)
    for index, alt in enumerate(alts):
        if not (BASES.fullmatch(ref) and BASES.fullmatch(alt)) or alt == ref:
            found.skipped.update([] if alt in _NO_ALLELE else [NOT_A_SMALL_VARIANT])
            continue
        shared = dict(zip(("pos", "ref", "alt"), trim_alleles(int(cells[1]), ref, alt), strict=True))
        shared |= {"chrom": canonical_name(cells[0]), "qual": None if cells[5] in (".", "") else float(cells[5])}
        shared |= _annotations(info, header, alts, index)
        failures = _allele_failures(info, index, len(alts))
        # Mutect2 gives every sample of a joint call the genotype 0/1, even for one wrong read.
        most = max(counts[sample][index].alt_count or 0 for sample in header.samples or [""])
        for sample in header.samples or [""]:
            own, fields = counts[sample][index], formats.get(sample, {})
            allele = index + 1 if listed == len(alts) else 1
            called = _is_called(own, genotype(fields), allele, is_joint=len(header.samples) > 1)
            is_stray = own.alt_count is not None and own.alt_count < min(most, _MIN_READS_UNCALLED)
            row = shared | own.columns() | {"sample": sample or None, "called": called and not is_stray}
            if normals := header.normals.get(sample):
                row |= pooled([counts[name][index] for name in normals]).columns("normal_")
            yield row | {"filter": _filter(cells[6], [*failures, *fields.get("FT", "").split(";")])}


def _first(fields: Fields, keys: tuple[str, ...]) -> str | None:
    return next((fields[key] for key in keys if fields.get(key, ".") != "."), None)


def _allele_failures(info: Fields, index: int, alleles: int) -> list[str]:
    """The filters of one allele in GATK's AS_FilterStatus. FILTER passes if any allele does.

    Mutect2 puts `|` between alleles and commas between an allele's filters; ApplyVQSR, commas between alleles.
    """
    status = unquote(info.get("AS_FilterStatus", ""))
    parts = status.split("|") if "|" in status or alleles == 1 else status.split(",")
    if len(parts) == alleles:
        return parts[index].split(",")
    # A split record may keep all alleles' statuses, and not say which is its own.
    return [] if _NO_FAILURE.intersection(parts) else re.split("[|,]", status)


def _filter(of_record: str, of_call: list[str]) -> str | None:
    """FILTER, with the filters that only this allele or this sample failed."""
    if failed := [name for name in of_call if name.upper() not in _NO_FAILURE]:
        return ";".join(dict.fromkeys(name for name in [*of_record.split(";"), *failed] if name not in _NO_FAILURE))
    return None if of_record in (".", "") else of_record


def _specimen_counts(formats: dict[str, Fields], info: Fields, ref: str, alts: list[str]) -> dict[str, list[Counts]]:
    """INFO pools the samples, so it is read only where there is one. Its AF is of reads only beside LoFreq's DP4."""
    if len(formats) == 1 and "MAO" in info:  # Ion Torrent may give the sample's molecules in INFO alone
        molecules = {key: info[key] for key in ("MDP", "MRO", "MAO", "MAF") if key in info}
        formats = {name: molecules | dict(fields) for name, fields in formats.items()}
    counts = {name: allele_counts(fields, ref, alts, FORMAT_FRACTIONS) for name, fields in formats.items()}
    if len(formats) > 1 or any(own.fields for found in counts.values() for own in found):
        return counts
    fractions = ("VAF", "AF") if "VD" in info or ("DP4" in info and not formats) else ("VAF",)
    of_all = allele_counts(info, ref, alts, fractions)
    return counts if counts and not any(own.fields for own in of_all) else {next(iter(formats), ""): of_all}


def _is_called(counts: Counts, alleles: list[str], allele: int, *, is_joint: bool) -> bool:
    """A joint call lists every sample at every site, and Ion Torrent every hotspot, so there the genotype decides.

    Elsewhere the counts may overrule it: a diploid genotype has no room for a low fraction.
    """
    evidence = counts.vaf if counts.alt_count is None else counts.alt_count
    is_faint = counts.alt_count is not None and counts.alt_count < _MIN_READS_UNCALLED
    if set(alleles) != {"."} and (
        is_joint or evidence is None or is_faint or counts.fields in ("FRO,FAO", ION_MOLECULES)
    ):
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
