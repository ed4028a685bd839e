"""Numba kernels that find each BAM record's methylation calls at the reference's CpGs.

A call is 32 bits. From the high bit: the low 16 bits of its base's position; whether its cytosine is on the bottom
strand; `LAST`, which the store sets; three unused bits; its state (3); and its base quality, or for a tag its
confidence (8). A record's label is 64 bits: the place of its first call (40), how many it has (16), and flags (8).
"""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.alignments.bam_record import (
    MAX_RECORD_BYTES,
    Bytes,
    record_parts,
    reference_span,
    tag_end,
)
from lb_assets.formats.native import (
    count_bits,
    count_leading_zeros,
    helper,
    kernel,
    load_first_high,
    load_i32,
    load_u8,
    load_u16,
    load_u32,
)

# `OTHER_BASE` is a cytosine read as A or G. `VARIANT` is the G of a CpG read as anything else, which conversion of
# that strand cannot do.
UNMETHYLATED, METHYLATED, HYDROXYMETHYLATED, OTHER_BASE, VARIANT = range(5)
POSITION_SHIFT, BOTTOM_SHIFT, STATE_SHIFT, LAST = 16, 15, 8, 1 << 14
FIRST_CALL_SHIFT, CALL_COUNT_SHIFT, UNCONVERTED = 24, 8, 1
LONGEST_READ = 60_000  # so that 16 bits place a call within its fragment
RETAINED_IF_UNCONVERTED, RETAINED_SHARE = 3, 0.05  # of one read's cytosines outside CpGs; it must reach both

# Columns of each contig's tally: calls that read as methylated and all calls, at CpGs and at other cytosines.
CPG_HITS, CPG_CALLS, OTHER_HITS, OTHER_CALLS = range(4)
# Slots of the file's tally of reads with tags.
TAGGED, MISFITS, WITH_5MC, WITH_5HMC = range(4)
TALLIED_MAPQ = 10

_STRIDE = 14  # bases of a word, which also holds the one before and the one after them
_ENOUGH_CYTOSINES = 8
_ONES = np.uint64(0x1111111111111111)
_A, _C, _G, _T = 1, 2, 4, 8  # as a BAM writes them
_UNUSED_FLAGS = 0xF04
_XG, _YD, _ZS, _MM, _OLD_MM, _ML, _OLD_ML, _MN = (
    int.from_bytes(tag, "little") for tag in (b"XG", b"YD", b"ZS", b"MM", b"Mm", b"ML", b"Ml", b"MN")
)
_STRING, _CHARACTER, _ARRAY = b"ZAB"
_STRAND_OF_LETTER = np.full(256, -1, np.int64)
_STRAND_OF_LETTER[list(b"Cf+Gr-")] = 0, 0, 0, 1, 1, 1
_BASE_OF_LETTER = np.zeros(256, np.int64)
_BASE_OF_LETTER[list(b"ACGTUN")] = _A, _C, _G, _T, _T, 15
_COMPLEMENT = np.array([int(f"{code:04b}"[::-1], 2) for code in range(16)])
_COMMA, _SEMICOLON, _PLUS, _MINUS, _UNKNOWN_IF_SKIPPED, _DOT, _ZERO, _NINE = b",;+-?.09"
_CODE_5MC, _CODE_5HMC, _CHEBI_5MC, _CHEBI_5HMC = ord("m"), ord("h"), 27551, 76792
# Columns of a read's bases: the chance of 5mC, of 5hmC and of other modifications, and a bit for each that covers it.
_OF_5MC, _OF_5HMC, _OF_OTHER, _IS_COVERED = range(4)
_CERTAIN = 512  # a byte of ML stands for the middle of its range

Words = NDArray[np.uint32]
Numbers = NDArray[np.int64]


@kernel
def call_converted(
    data: Bytes, is_taps: bool, genome: Bytes, places: Numbers, first_call: int,
    labels: NDArray[np.uint64], calls: Words, tallies: Numbers,
) -> int:  # fmt: skip
    """Label the whole records of `data`, up to any that is malformed. Returns how many calls they have.

    `places` has each contig's first byte in `genome`, and its length. `calls` has room for one a byte of `data`.
    """
    offset = record = count = 0
    while _is_whole(data, offset):
        end, labels[record] = offset + 4 + load_i32(data, offset), 0
        if _is_callable(data, offset, end, places):
            contig = load_i32(data, offset + 4)
            last, hits, others = _convert_own_strand(data, offset, end, is_taps, genome, places, calls, count)
            if load_u8(data, offset + 13) >= TALLIED_MAPQ:
                tallies[contig, OTHER_HITS] += hits
                tallies[contig, OTHER_CALLS] += others
                _tally_cpgs(calls, count, last, tallies, contig)
            flags = UNCONVERTED * (hits >= RETAINED_IF_UNCONVERTED and hits >= RETAINED_SHARE * others and not is_taps)
            labels[record] = (first_call + count) << FIRST_CALL_SHIFT | (last - count) << CALL_COUNT_SHIFT | flags
            count = last
        offset, record = end, record + 1
    return count


@kernel
def call_tagged(
    data: Bytes, chances: NDArray[np.int32], reads: Numbers, genome: Bytes, places: Numbers, first_call: int,
    labels: NDArray[np.uint64], calls: Words, tallies: Numbers,
) -> int:  # fmt: skip
    """As `call_converted`, from MM and ML tags. `chances` is scratch space, and `reads` the file's tally of them."""
    offset = record = count = 0
    while _is_whole(data, offset):
        end, labels[record] = offset + 4 + load_i32(data, offset), 0
        if _is_callable(data, offset, end, places) and _read_chances(data, offset, end, chances, reads):
            last = _place_chances(data, offset, chances, genome, places, calls, count)
            if load_u8(data, offset + 13) >= TALLIED_MAPQ:
                _tally_cpgs(calls, count, last, tallies, load_i32(data, offset + 4))
            labels[record] = (first_call + count) << FIRST_CALL_SHIFT | (last - count) << CALL_COUNT_SHIFT
            count = last
        offset, record = end, record + 1
    return count


@helper
def _is_whole(data: Bytes, offset: int) -> bool:
    return offset + 4 <= len(data) and 33 <= load_i32(data, offset) <= min(MAX_RECORD_BYTES, len(data) - offset - 4)


@helper
def _is_callable(data: Bytes, offset: int, end: int, places: Numbers) -> bool:
    contig, position, bases = load_i32(data, offset + 4), load_i32(data, offset + 8), load_i32(data, offset + 20)
    if load_u16(data, offset + 18) & _UNUSED_FLAGS or not 0 <= contig < len(places) or not 0 < bases <= LONGEST_READ:
        return False
    _, cigar, _, tags = record_parts(data, offset, end)
    if tags < 0 or not 0 <= position < places[contig, 1]:
        return False
    return 0 < reference_span(data, cigar, load_u16(data, offset + 16), bases) <= LONGEST_READ


@helper
def _tally_cpgs(calls: Words, first: int, last: int, tallies: Numbers, contig: int) -> None:
    for index in range(first, last):
        state = calls[index] >> STATE_SHIFT & 7
        tallies[contig, CPG_HITS] += state == METHYLATED
        tallies[contig, CPG_CALLS] += state < OTHER_BASE


@helper
def _tagged_strand(data: Bytes, offset: int, end: int) -> int:
    """1 if the aligner found the bottom strand converted, 0 for the top strand, and -1 if it does not say."""
    while 0 <= offset <= end - 4:
        tag, value_type = load_u16(data, offset), load_u8(data, offset + 2)
        if (tag == _XG or tag == _YD or tag == _ZS) and (value_type == _STRING or value_type == _CHARACTER):  # noqa: SIM109
            return _STRAND_OF_LETTER[load_u8(data, offset + 3)]
        offset = tag_end(data, offset, end)
    return -1


@helper
def _cytosines(genome: Bytes, origin: int, position: int) -> tuple[np.uint64, np.uint64]:
    """Where C is, and where G, in the 16 bases from the one before `position`: the low bit of a nibble each.

    The bases before and after a contig are arbitrary.
    """
    first = 4 * origin + position - 1
    codes = load_first_high(genome, first >> 2) << np.uint64(2 * (first & 3)) >> np.uint64(32)
    codes = (codes | codes << np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    codes = (codes | codes << np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    codes = (codes | codes << np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    codes = (codes | codes << np.uint64(2)) & np.uint64(0x3333333333333333)
    strong, purine = codes & _ONES, codes >> np.uint64(1)
    return strong & ~purine, strong & purine


@helper
def _empty_nibbles(word: np.uint64) -> np.uint64:
    word |= word >> np.uint64(2)
    return ~(word | word >> np.uint64(1)) & _ONES


@helper
def _nibbles(first: int, last: int) -> np.uint64:
    """The low bits of the nibbles from `first` to `last`, inclusive, counted from the high end."""
    return _ONES >> np.uint64(4 * first) & _ONES << np.uint64(60 - 4 * last)


@helper
def _convert_own_strand(
    data: Bytes, offset: int, end: int, is_taps: bool, genome: Bytes, places: Numbers, calls: Words, count: int
) -> tuple[int, int, int]:
    """`_convert` on the strand that the aligner names, or else on the one with more converted cytosines.

    A directional library's is tried first. Where that is plainly converted, no tag can say otherwise.
    """
    flag = load_u16(data, offset + 18)
    bottom, tagged, first_converted = (flag >> 4 ^ flag >> 7) & 1, -1, 0
    for attempt in range(3):
        last, hits, others = _convert(data, offset, bottom, is_taps, genome, places, calls, count)
        seems_converted = 2 * hits < others and not is_taps
        if seems_converted and others >= _ENOUGH_CYTOSINES:
            break
        if attempt == 0:
            tagged, first_converted = _tagged_strand(data, record_parts(data, offset, end)[3], end), others - hits
            if tagged == bottom or (tagged < 0 and (is_taps or seems_converted)):
                break
        elif tagged >= 0 or (seems_converted and others - hits > first_converted + 1):
            break
        bottom ^= 1
    return last, hits, others


@helper
def _convert(
    data: Bytes, offset: int, bottom: int, is_taps: bool, genome: Bytes, places: Numbers, calls: Words, count: int
) -> tuple[int, int, int]:
    """Add a read's calls. Returns their end; and of its cytosines outside CpGs, those that seem methylated, and all."""
    contig, position, bases = load_i32(data, offset + 4), load_i32(data, offset + 8), load_i32(data, offset + 20)
    cigar, operations = offset + 36 + load_u8(data, offset + 12), load_u16(data, offset + 16)
    sequence = cigar + 4 * operations
    qualities, origin, contig_length = sequence + (bases + 1) // 2, places[contig, 0], places[contig, 1]
    cytosine, thymine, guanine = _C << bottom, _T >> 3 * bottom, _G >> bottom
    # A base is a hit if nothing of it is left after these two. `=`, the reference's base, has no bits.
    flipped, tested = _ONES * np.uint64(thymine * is_taps), ~(_ONES * np.uint64(cytosine * (not is_taps)))
    of_bottom, hits, others, in_read = np.uint64(-bottom), np.uint64(0), np.uint64(0), 0
    for index in range(operations):
        operation = load_u32(data, cigar + 4 * index)
        code, length = operation & 15, operation >> 4
        aligned = min(length, contig_length - position) if 0b110000001 >> code & 1 else 0
        for done in range(0, aligned, _STRIDE):
            at, first = position + done, in_read + done
            read = load_first_high(data, sequence + (first >> 1)) << np.uint64(4 * (first & 1)) >> np.uint64(4)
            c, g = _cytosines(genome, origin, at)
            inside, c_of_cpg = _nibbles(1, min(aligned - done, _STRIDE)), c & g << np.uint64(4)
            in_cpg, own = (c_of_cpg | c_of_cpg >> np.uint64(4)) & inside, (c ^ (c ^ g) & of_bottom) & inside
            hits += count_bits(own & ~in_cpg & _empty_nibbles((read ^ flipped) & tested))
            others += count_bits(own & ~in_cpg)
            if not in_cpg:
                continue
            is_same = _empty_nibbles(read & ~(_ONES * np.uint64(guanine))) | _empty_nibbles(~read)
            sites = in_cpg & (own | ~is_same)
            while sites:
                nibble = np.int64(count_leading_zeros(sites)) >> 2
                shift, place = np.uint64(60 - 4 * nibble), at + nibble - 1
                base, is_own = np.int64(read >> shift) & 15, np.int64(own >> shift) & 1
                state = OTHER_BASE if base & ~cytosine and base != thymine else (base != thymine) ^ is_taps
                described = bottom << BOTTOM_SHIFT | (state if is_own else VARIANT) << STATE_SHIFT
                calls[count] = place << POSITION_SHIFT | described | load_u8(data, qualities + first + nibble - 1)
                count += 0 <= place - (bottom == is_own) < contig_length - 1
                sites ^= np.uint64(1) << shift
        position += length * (0b110001101 >> code & 1)
        in_read += length * (0b110010011 >> code & 1)
    return count, np.int64(hits), np.int64(others)  # type: ignore[return-value]


@helper
def _base(data: Bytes, sequence: int, index: int) -> int:
    return load_u8(data, sequence + (index >> 1)) >> 4 * (~index & 1) & 15


@helper
def _read_chances(data: Bytes, offset: int, end: int, chances: NDArray[np.int32], reads: Numbers) -> bool:
    """Fill `chances` for the read's stored bases. False if it has no tags, or they do not fit its bases."""
    _, cigar, sequence, at = record_parts(data, offset, end)
    bases, is_reverse = load_i32(data, offset + 20), load_u16(data, offset + 18) >> 4 & 1
    text = text_end = likelihood = likelihoods_end = stated_bases = -1
    while at + 4 <= end:
        tag, value_type, following = load_u16(data, at), load_u8(data, at + 2), tag_end(data, at, end)
        if not 0 <= following <= end:
            break
        if (tag == _MM or tag == _OLD_MM) and value_type == _STRING:  # noqa: SIM109
            text, text_end = at + 3, following - 1
        elif (tag == _ML or tag == _OLD_ML) and value_type == _ARRAY:  # noqa: SIM109
            likelihood, likelihoods_end = at + 8, following
        elif tag == _MN:
            stated_bases = load_u32(data, following - 4) >> 8 * max(at + 7 - following, 0)
        at = following
    if text < 0:
        return False
    reads[TAGGED] += 1
    # Tags describe the read as it was sequenced. Only MN can show that they were rewritten for a clipped one.
    is_clipped = load_u8(data, cigar) & 15 == 5 or load_u8(data, sequence - 4) & 15 == 5
    fits = stated_bases == bases if stated_bases >= 0 else not is_clipped
    for index in range(bases):
        for column in range(4):
            chances[index, column] = 0
    marks = 0
    while fits and text < text_end:
        text, likelihood, covers = _read_entry(
            data, text, text_end, likelihood, likelihoods_end, sequence, bases, is_reverse, chances
        )
        fits, marks = text >= 0, marks | covers
    has_5mc, has_5hmc = marks >> _OF_5MC & 1, marks >> _OF_5HMC & 1
    # PacBio calls 5hmC on both strands and 5mC on one. A base that was not examined for 5mC is not unmethylated.
    for index in range(bases * has_5mc * has_5hmc):
        chances[index, _IS_COVERED] &= 1 << _OF_5MC
    reads[WITH_5MC] += has_5mc
    reads[WITH_5HMC] += has_5hmc
    fits = fits and likelihood == likelihoods_end
    reads[MISFITS] += not fits
    return fits


@helper
def _read_entry(
    data: Bytes, text: int, text_end: int, likelihood: int, likelihoods_end: int, sequence: int, bases: int,
    is_reverse: int, chances: NDArray[np.int32],
) -> tuple[int, int, int]:  # fmt: skip
    """Add one entry of MM, such as `C+mh?,4,0;`.

    Returns where the next starts in MM and in ML, or -1 for a misfit; and the bits of the marks that it covers.
    """
    if text + 3 > text_end:
        return -1, -1, 0
    counted, sign = _BASE_OF_LETTER[load_u8(data, text)], load_u8(data, text + 1)
    codes = text + 2
    chebi, text = _number(data, codes, text_end)
    while chebi < 0 and text < text_end and load_u8(data, text) > _UNKNOWN_IF_SKIPPED:
        text += 1
    if not counted or (sign != _PLUS and sign != _MINUS) or text == codes:
        return -1, -1, 0
    code_count = 1 if chebi >= 0 else text - codes
    mode = load_u8(data, text)
    text += (mode == _UNKNOWN_IF_SKIPPED) | (mode == _DOT)
    # The stored base that is a cytosine of the strand in question, if this entry is about cytosines.
    cytosine = counted & (_C if sign == _PLUS else _G)
    if is_reverse:
        counted, cytosine = _COMPLEMENT[counted], _COMPLEMENT[cytosine]
    covers = 0
    for code in range(code_count if cytosine else 0):
        covers |= 1 << _column(load_u8(data, codes + code), chebi) & ~(1 << _OF_OTHER)

    skipped, cycle = -1, 0
    while True:
        if skipped < 0 and text < text_end and load_u8(data, text) == _COMMA:
            skipped, text = _number(data, text + 1, text_end)
            if skipped < 0:
                return -1, -1, 0
        if cycle == bases:
            is_whole = skipped < 0 and (text == text_end or load_u8(data, text) == _SEMICOLON)
            return (text + 1, likelihood, covers) if is_whole else (-1, -1, 0)
        index = bases - 1 - cycle if is_reverse else cycle
        base, cycle = _base(data, sequence, index), cycle + 1
        if base != counted and counted != 15:
            continue
        is_cytosine = cytosine != 0 and base == cytosine
        chances[index, _IS_COVERED] |= covers * (is_cytosine and (skipped == 0 or mode != _UNKNOWN_IF_SKIPPED))
        if skipped == 0 and likelihood >= 0 and likelihood + code_count > likelihoods_end:
            return -1, -1, 0
        for code in range(code_count if skipped == 0 else 0):
            chance = 2 * load_u8(data, likelihood) + 1 if likelihood >= 0 else _CERTAIN - 1
            chances[index, _column(load_u8(data, codes + code), chebi)] += chance * is_cytosine
            likelihood += likelihood >= 0
        skipped = max(skipped - 1, -1)


@helper
def _number(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number here, or -1 if there is none; and its end."""
    number = -1
    while at < end and _ZERO <= load_u8(data, at) <= _NINE:
        number, at = min(10 * max(number, 0) + load_u8(data, at) - _ZERO, 1 << 40), at + 1
    return number, at


@helper
def _column(letter: int, chebi: int) -> int:
    if letter == _CODE_5MC or chebi == _CHEBI_5MC:
        return _OF_5MC
    return _OF_5HMC if letter == _CODE_5HMC or chebi == _CHEBI_5HMC else _OF_OTHER


@helper
def _place_chances(
    data: Bytes, offset: int, chances: NDArray[np.int32], genome: Bytes, places: Numbers, calls: Words, count: int
) -> int:
    """Add the likeliest state of each covered cytosine that is aligned to a CpG. Returns the end of the calls."""
    contig, position = load_i32(data, offset + 4), load_i32(data, offset + 8)
    cigar, operations = offset + 36 + load_u8(data, offset + 12), load_u16(data, offset + 16)
    in_read = 0
    for index in range(operations):
        operation = load_u32(data, cigar + 4 * index)
        code, length = operation & 15, operation >> 4
        for done in range(min(length, places[contig, 1] - position) if 0b110000001 >> code & 1 else 0):
            at, row = position + done, in_read + done
            if not chances[row, _IS_COVERED]:
                continue
            bottom = _base(data, cigar + 4 * operations, row) == _G
            c, g = _cytosines(genome, places[contig, 0], at)
            in_cpg = g & c >> np.uint64(4) if bottom else c & g << np.uint64(4)
            if not in_cpg & _nibbles(1, 1) or not 0 <= at - bottom < places[contig, 1] - 1:
                continue
            methyl, hydroxy, other = chances[row, _OF_5MC], chances[row, _OF_5HMC], chances[row, _OF_OTHER]
            best = max(_CERTAIN - methyl - hydroxy - other, methyl, hydroxy, other)
            state = METHYLATED if methyl == best else HYDROXYMETHYLATED if hydroxy == best else UNMETHYLATED
            calls[count] = at << POSITION_SHIFT | bottom << BOTTOM_SHIFT | state << STATE_SHIFT | min(best >> 1, 255)
            count += 1
        position += length * (0b110001101 >> code & 1)
        in_read += length * (0b110010011 >> code & 1)
    return count
