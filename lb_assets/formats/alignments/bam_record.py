"""The parts of one BAM record, for numba kernels. numba's cache of a kernel does not notice a change here."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats import limits
from lb_assets.formats.native import helper, load_i32, load_u8, load_u16, load_u32, load_u64

MAX_RECORD_BYTES = limits.RECORD_BYTES.most
# Why a kernel returned.
NEEDS_DATA, OUTPUT_FULL, TABLE_FULL, BAD_RECORD, BEYOND_CONTIG = range(5)

MIXER = np.uint64(0x9E3779B97F4A7C15)
MOLECULE_TAG = int.from_bytes(b"MI", "little")
_UMI_TAGS = tuple(int.from_bytes(tag, "little") for tag in (b"RX", b"UB", b"OX", b"UR", b"BX"))
_TAG_VALUE_BYTES = np.zeros(256, np.int64)
_TAG_VALUE_BYTES[list(b"AcCsSiIfd")] = 1, 1, 1, 2, 2, 4, 4, 4, 8
_IS_BASE = np.isin(np.arange(256), list(b"ACGTNacgtn"))
_IS_ALPHANUMERIC = np.array([bytes([code]).isalnum() for code in range(256)])
JOINS_UMI_PARTS = np.isin(np.arange(256), list(b"+-_.~ "))
REVERSED = ord("r")  # BCL Convert's mark before a part of a UMI that it reverse-complemented
_PASSED, _FAILED, _SAMPLE = (int.from_bytes(text, "little") for text in (b":N:0", b":Y:0", b"MPLE"))
_BASES_AT_END, _BASES_WITHIN = 4, 6  # fewer are within the names of studies and flow cells, as TCGA
_LOW_BITS, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_SLASH, _ONE, _TWO, _STRING, _HEX, _ARRAY = b"/12ZHB"

Bytes = NDArray[np.uint8]


@helper
def record_parts(data: Bytes, offset: int, end: int) -> tuple[int, int, int, int]:
    """Where the name, the CIGAR, the bases and the tags begin. The last is -1 if they do not fit the record."""
    name, bases = offset + 36, load_i32(data, offset + 20)
    cigar = name + load_u8(data, offset + 12)
    sequence = cigar + 4 * load_u16(data, offset + 16)
    tags = sequence + (bases + 1) // 2 + bases
    if cigar == name or bases < 0 or tags > end or load_u8(data, cigar - 1) != 0:
        tags = -1
    return name, cigar, sequence, tags


@helper
def reference_span(data: Bytes, cigar: int, operations: int, bases: int) -> int:
    """Reference bases that a CIGAR covers, or -1 if it contradicts the read."""
    span = consumed = 0
    for index in range(operations):
        operation = load_u32(data, cigar + 4 * index)
        code, length = operation & 15, operation >> 4
        if code > 8:
            return -1
        span += length * (0b110001101 >> code & 1)  # M, D, N, =, X
        consumed += length * (0b110010011 >> code & 1)  # M, I, S, =, X
    return span if bases == 0 or consumed == bases else -1


@helper
def aligned_bases(data: Bytes, cigar: int, operations: int) -> int:
    aligned = 0
    for index in range(operations):
        operation = load_u32(data, cigar + 4 * index)
        aligned += (operation >> 4) * (0b110000001 >> (operation & 15) & 1)  # M, =, X
    return aligned


@helper
def without_mate_suffix(data: Bytes, name: int, end: int) -> int:
    """Where a read's name ends, less `/1` or `/2`."""
    has_suffix = end - name > 2 and load_u8(data, end - 2) == _SLASH and _ONE <= load_u8(data, end - 1) <= _TWO
    return end - 2 if has_suffix else end


@helper
def hash_text(data: Bytes, start: int, end: int) -> np.uint64:
    """A hash that is never 0. At least 8 bytes of the record precede any text that is hashed."""
    state = np.uint64(end - start) * MIXER
    while start + 8 < end:
        state = (state ^ load_u64(data, start)) * MIXER
        state ^= state >> np.uint64(32)
        start += 8
    if start < end:
        state = (state ^ load_u64(data, end - 8) >> np.uint64(8 * (start + 8 - end))) * MIXER
    return max(state ^ state >> np.uint64(32), np.uint64(1))


@helper
def tag_end(data: Bytes, offset: int, end: int) -> int:
    """Where the tag at `offset` ends: -1, or beyond the record's `end`, if it is damaged."""
    value_type, value = load_u8(data, offset + 2), offset + 3
    if value_type == _STRING or value_type == _HEX:  # noqa: SIM109 (faster than a tuple in numba)
        while value + 8 <= end and not (load_u64(data, value) - _LOW_BITS) & ~load_u64(data, value) & _HIGH_BITS:
            value += 8  # none of these bytes is 0
        while value < end and load_u8(data, value):
            value += 1
        return value + 1
    if value_type == _ARRAY and value + 5 <= end:
        return value + 5 + _TAG_VALUE_BYTES[load_u8(data, value)] * load_u32(data, value + 1)
    return value + _TAG_VALUE_BYTES[value_type] if _TAG_VALUE_BYTES[value_type] else -1


@helper
def find_umi_tag(data: Bytes, offset: int, end: int) -> tuple[int, int]:
    """The bounds of the molecule ID or else the UMI: equal if there is none, -1 for damaged tags."""
    found = (0, 0)
    while 0 <= offset <= end - 4:
        tag, value_type, following = load_u16(data, offset), load_u8(data, offset + 2), tag_end(data, offset, end)
        if value_type == _STRING or value_type == _HEX:  # noqa: SIM109
            if tag == MOLECULE_TAG:
                return offset + 3, following - 1
            for umi_tag in _UMI_TAGS:
                if found[0] == 0 and tag == umi_tag:
                    found = (offset + 3, following - 1)
        offset = following
    return found if offset == end else (-1, -1)


@helper
def find_umi_in_name(data: Bytes, name: int, end: int) -> tuple[int, int]:
    """The bounds of the last run of fields that are bases, as `ACGT+rTTGA` or `ACG_TTG`: equal if there is none.

    A run after `:N:0:` or `SAMPLE_` is a sample's index, which may hold a UMI if no earlier run does.
    """
    found, stop = (end, end), end
    while stop > name:
        start, bases, at = stop, 0, stop
        while at > name:
            first = at
            while first > name and _IS_BASE[load_u8(data, first - 1)]:
                first -= 1
            length = at - first
            if first > name and load_u8(data, first - 1) == REVERSED:
                first -= 1
            if length < 2 or (first > name and _IS_ALPHANUMERIC[load_u8(data, first - 1)]):
                break
            start, bases, at = first, bases + length, first - 1
            if not JOINS_UMI_PARTS[load_u8(data, at)]:
                break
        if bases >= (_BASES_AT_END if stop == end else _BASES_WITHIN) and stop - start < end - name:
            before = load_u32(data, start - 5)
            if before != _PASSED and before != _FAILED and before != _SAMPLE:
                return start, stop
            found = (start, stop)
        stop = start
        while stop > name and _IS_ALPHANUMERIC[load_u8(data, stop - 1)]:
            stop -= 1
        stop -= 1
    return found
