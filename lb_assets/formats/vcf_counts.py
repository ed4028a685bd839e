"""Allele counts from a VCF's fields. `AD` and `AF` mean different things to different callers."""

from collections.abc import Mapping

from lb_assets.formats.variant_rows import MAX_COUNT, Counts

Fields = Mapping[str, str]
FORMAT_FRACTIONS = ("AF", "FA", "VAF", "VF", "FREQ")


def allele_counts(fields: Fields, ref: str, alts: list[str], fractions: tuple[str, ...]) -> list[Counts]:
    """One for each of `alts`. Depth is the sum over the record's alleles, or DP where a count is missing."""
    used, ref_count, alt_counts, depth = _counts(fields, ref, alts)
    known = [count for count in (ref_count, *alt_counts) if count is not None]
    if depth is None and len(known) == len(alts) + 1:
        depth = sum(known)
    elif depth is None and (depth := _integers(fields, "DP")[0]) is not None and known:
        used += ",DP"
    most = MAX_COUNT if depth is None else depth
    if not 0 <= min(known, default=0) <= max(known, default=0) <= most <= MAX_COUNT:
        raise ValueError(f"the counts in {used} do not fit a depth of {depth}")
    key = next((key for key in fractions if key in fields), "")
    stated = [_fraction(text) for text in fields[key].split(",")] if key else []
    own = stated[-len(alts) :] if len(stated) - len(alts) in (0, 1) else [None] * len(alts)
    return [
        Counts(count, ref_count, depth, fraction, used if count is not None else key if fraction is not None else None)
        for count, fraction in zip(alt_counts, own, strict=True)
    ]


def _counts(fields: Fields, ref: str, alts: list[str]) -> tuple[str, int | None, list[int | None], int | None]:
    """The fields used, the reference count, each alternate count, and the depth if it is not their sum."""
    alleles = len(alts)
    if "VD" in fields and alleles == 1:  # VarDict: RD is a strand pair, and in old files so is AD
        return "VD,DP", _total(_integers(fields, "RD")), _integers(fields, "VD")[:1], _integers(fields, "DP")[0]
    if "TAR" in fields and "TIR" in fields and alleles == 1:  # Strelka: the first of two tiers
        return "TAR,TIR", _integers(fields, "TAR")[0], _integers(fields, "TIR")[:1], None
    if all(f"{base}U" in fields for base in (ref, *alts)):
        first, *others = (_integers(fields, f"{base}U")[0] for base in (ref, *alts))
        return ",".join(f"{base}U" for base in (ref, *alts)), first, others, None
    if len(depths := _integers(fields, "AD")) == alleles + 1:
        return "AD", depths[0], depths[1:], None
    # VarScan2, Ion Torrent's flow-corrected counts, FreeBayes and iVar.
    for ref_key, alt_key in (("RD", "AD"), ("FRO", "FAO"), ("RO", "AO"), ("REF_DP", "ALT_DP")):
        if ref_key in fields and alt_key in fields and len(counts := _integers(fields, alt_key)) == alleles:
            return f"{ref_key},{alt_key}", _total(_integers(fields, ref_key)), counts, None
    if len(bases := _integers(fields, "BCOUNT")) == 4 and {ref, *alts} <= set("ACGT"):  # SomaticSniper
        return "BCOUNT", bases["ACGT".index(ref)], [bases["ACGT".index(alt)] for alt in alts], None
    if len(strands := _integers(fields, "DP4")) == 4 and alleles == 1:  # it pools every other allele
        return "DP4", _total(strands[:2]), [_total(strands[2:])], None
    if "NR" in fields and len(counts := _integers(fields, "NV")) == alleles:  # Platypus
        return "NV,NR", None, counts, _integers(fields, "NR")[0]
    return "", None, [None] * alleles, None


def _integers(fields: Fields, key: str) -> list[int | None]:
    """`.` is missing, never zero."""
    try:
        return [None if text in (".", "") else int(text.removesuffix(".0")) for text in fields.get(key, "").split(",")]
    except ValueError:
        raise ValueError(f"{key} is {fields[key]!r}, which is not a count") from None


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _fraction(text: str) -> float | None:
    if text in (".", ""):
        return None
    fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    return fraction if 0 <= fraction <= 1 else None
