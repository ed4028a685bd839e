"""Numba kernels that pair inflated BAM records into fragments. Every stored length is checked before use."""

import numpy as np
from numpy.typing import NDArray

from lb_assets.formats.alignments.bam_record import (
    BAD_RECORD,
    BEYOND_CONTIG,
    MAX_RECORD_BYTES,
    MIXER,
    NEEDS_DATA,
    OUTPUT_FULL,
    TABLE_FULL,
    Bytes,
    aligned_bases,
    find_umi_in_name,
    find_umi_tag,
    hash_text,
    record_parts,
    reference_span,
    without_mate_suffix,
)
from lb_assets.formats.alignments.fragments import (
    LENGTH_SHIFT,
    MAX_FRAGMENT_LENGTH,
    READ_COUNT_BIN,
    READ_COUNT_MAPQ,
    START_SHIFT,
    STRAND_SHIFT,
)
from lb_assets.formats.native import helper, kernel, load_i32, load_u8, load_u16, load_u32

PROBE_BASES = 32
LONGEST_SHORT_READ = 301

# Slots of the tally. The first are the filters, in the order in which they apply.
FILTERS = (
    "secondary", "supplementary", "qc_failed", "duplicate", "unpaired", "paired", "unmapped",
    "mate_on_other_contig", "not_inward", "too_long", "mate_missing",
)  # fmt: skip
(
    SECONDARY, SUPPLEMENTARY, QC_FAILED, DUPLICATE, UNPAIRED, PAIRED, UNMAPPED,
    MATE_ON_OTHER_CONTIG, NOT_INWARD, TOO_LONG, MATE_MISSING,
    RECORDS, WAITING, EMITTED, WITH_UMI, LAST_LOCUS, OUT_OF_ORDER, PROBES, LONG_READS, TALLY_SLOTS,
) = range(20)  # fmt: skip

# A read that waits for its mate, in an open-addressing table. `name` is a hash, 0 in an empty slot.
WAITING_READ = np.dtype(
    [
        ("name", "u8"),
        ("umi", "u8"),
        ("label", "u8"),
        ("outer_end", "i8"),
        ("contig", "i4"),
        ("flag", "u2"),
        ("mapq", "u2"),
    ]
)

_REVERSE, _FIRST_MATE, _DUPLICATE_OR_UNMAPPED = 0x10, 0x40, 0x404
_NAMES_ALL_SEARCHED, _NAMES_BETWEEN_SEARCHES = 4096, 64  # until one has a UMI: a name without is searched to its start
_NONE = np.uint64(0)


@kernel
def pair_records(
    data: Bytes,
    offset: int,
    contig_lengths: NDArray[np.int64],
    paired: bool,
    read_umis: bool,
    first_bins: NDArray[np.int64],
    read_counts: NDArray[np.uint32],
    waiting: NDArray[np.void],
    tally: NDArray[np.int64],
    contigs: NDArray[np.int32],
    keys: NDArray[np.int64],
    umis: NDArray[np.uint64],
    probes: NDArray[np.int64],
    record_labels: NDArray[np.uint64],
    first_record: int,
    labels: NDArray[np.uint64],
) -> tuple[int, int]:
    """Filter and pair whole records from `offset` on. Returns why it stopped, and at which offset.

    Unless the file is `paired`, each read is a fragment. `first_bins` are the contigs' places in `read_counts`.
    `probes` receives the contig, the position and the offset of the bases of some cleanly aligned reads.
    If there are `record_labels`, which start at the file's `first_record`, a fragment has those of its reads in
    `labels`; and a single read that is too long is counted as such, but is given out too, for its calls.
    """
    slot_mask, is_labelled = len(waiting) - 1, len(record_labels) > 0
    while offset + 4 <= len(data):
        size = load_i32(data, offset)
        end = offset + 4 + size
        if size < 33 or size > MAX_RECORD_BYTES:
            return BAD_RECORD, offset
        if end > len(data):
            break
        if tally[EMITTED] == len(keys):
            return OUTPUT_FULL, offset
        if 2 * tally[WAITING] > slot_mask:
            return TABLE_FULL, offset

        contig, position = load_i32(data, offset + 4), load_i32(data, offset + 8)
        mapq, operations = load_u8(data, offset + 13), load_u16(data, offset + 16)
        flag, bases = load_u16(data, offset + 18), load_i32(data, offset + 20)
        mate_contig, mate_position = load_i32(data, offset + 24), load_i32(data, offset + 28)
        name, cigar, sequence, tags = record_parts(data, offset, end)
        if tags < 0 or min(contig, mate_contig, position) < -1 or max(contig, mate_contig) >= len(contig_lengths):
            return BAD_RECORD, offset

        placed = contig >= 0 and position >= 0 and operations > 0
        if placed and mapq >= READ_COUNT_MAPQ and not flag & _DUPLICATE_OR_UNMAPPED:
            # readCounter leaves a read that starts exactly on a boundary in the earlier bin.
            counted_at = max(min(position, contig_lengths[contig]) - 1, 0)
            read_counts[first_bins[contig] + counted_at // READ_COUNT_BIN] += 1
        fate = _filter_alone(flag, paired, placed, contig == mate_contig, abs(position - mate_position))
        if fate >= 0:
            tally[fate] += 1
            tally[RECORDS] += 1
            offset = end
            continue

        span = reference_span(data, cigar, operations, bases)
        if span < 0:
            return BAD_RECORD, offset
        if position >= contig_lengths[contig]:
            return BEYOND_CONTIG, offset
        name_end = without_mate_suffix(data, name, cigar - 1)
        umi = _NONE
        if read_umis:
            umi_start, umi_end = find_umi_tag(data, tags, end)
            if umi_start < 0:
                return BAD_RECORD, offset
            is_probed = tally[RECORDS] < _NAMES_ALL_SEARCHED or tally[RECORDS] % _NAMES_BETWEEN_SEARCHES == 0
            if umi_start == umi_end and (tally[WITH_UMI] > 0 or is_probed):
                umi_start, umi_end = find_umi_in_name(data, name, name_end)
            if umi_start < umi_end:
                umi = hash_text(data, umi_start, umi_end)
                tally[WITH_UMI] += 1
        first_operation = load_u32(data, cigar)
        starts_cleanly = first_operation & 15 == 0 and min(first_operation >> 4, bases) >= PROBE_BASES
        if tally[PROBES] < len(probes) and mapq >= 30 and starts_cleanly:
            probe = tally[PROBES]
            probes[probe, 0], probes[probe, 1], probes[probe, 2] = contig, position, sequence
            tally[PROBES] += 1
        locus = contig << 32 | position
        tally[OUT_OF_ORDER] |= locus < tally[LAST_LOCUS]
        tally[LAST_LOCUS] = locus
        label = record_labels[tally[RECORDS] - first_record] if is_labelled else _NONE
        tally[RECORDS] += 1
        offset = end

        if not paired:
            tally[LONG_READS] += aligned_bases(data, cigar, operations) > LONGEST_SHORT_READ
            if span > MAX_FRAGMENT_LENGTH or span == 0:
                tally[TOO_LONG if span else UNMAPPED] += 1
                if not label:
                    continue
            row = tally[EMITTED]
            if is_labelled:
                labels[row, 0], labels[row, 1] = label, _NONE
            contigs[row], umis[row] = contig, umi
            keys[row] = position << START_SHIFT | span << LENGTH_SHIFT | (flag & _REVERSE) >> 4 << STRAND_SHIFT | mapq
            tally[EMITTED] += 1
            continue

        name_hash = hash_text(data, name, name_end)
        outer_end = position + span if flag & _REVERSE else position
        slot = _home_slot(name_hash, slot_mask)
        while waiting[slot].name:
            mate = waiting[slot]
            if mate.name == name_hash and mate.contig == contig and (mate.flag ^ flag) & _FIRST_MATE:
                break
            slot = (slot + 1) & slot_mask
        mate = waiting[slot]
        if not mate.name:
            mate.name, mate.umi, mate.label, mate.outer_end = name_hash, umi, label, outer_end
            mate.contig, mate.flag, mate.mapq = contig, flag, mapq
            tally[WAITING] += 1
            continue

        start, stop = (mate.outer_end, outer_end) if flag & _REVERSE else (outer_end, mate.outer_end)
        if stop <= start or not (mate.flag ^ flag) & _REVERSE:
            tally[NOT_INWARD] += 2
        elif stop - start > MAX_FRAGMENT_LENGTH:
            tally[TOO_LONG] += 2
        else:
            minus = ((flag if flag & _FIRST_MATE else np.int64(mate.flag)) & _REVERSE) >> 4
            row = tally[EMITTED]
            contigs[row] = contig
            lower_mapq = min(mapq, np.int64(mate.mapq))
            keys[row] = start << START_SHIFT | (stop - start) << LENGTH_SHIFT | minus << STRAND_SHIFT | lower_mapq
            if read_umis:
                umis[row] = umi * MIXER + mate.umi if flag & _FIRST_MATE else mate.umi * MIXER + umi
            if is_labelled:
                labels[row, 0], labels[row, 1] = mate.label, label
            tally[EMITTED] += 1
        _vacate(waiting, slot)
        tally[WAITING] -= 1
    return NEEDS_DATA, offset


@kernel
def place_reads(reads: NDArray[np.void], waiting: NDArray[np.void]) -> None:
    """Put waiting reads into an empty table."""
    slot_mask = len(waiting) - 1
    for index in range(len(reads)):
        slot = _home_slot(reads[index].name, slot_mask)
        while waiting[slot].name:
            slot = (slot + 1) & slot_mask
        waiting[slot] = reads[index]


@helper
def _filter_alone(flag: int, paired: bool, placed: bool, same_contig: bool, mate_distance: int) -> int:
    """The filter that removes a record whatever its mate holds, or -1."""
    if flag & (0xF0D if paired else 0xF05) != paired or not placed:
        if flag & 0x100:
            return SECONDARY
        if flag & 0x800:
            return SUPPLEMENTARY
        if flag & 0x200:
            return QC_FAILED
        if flag & 0x400:
            return DUPLICATE
        if flag & 1 != paired:
            return UNPAIRED if paired else PAIRED
        return UNMAPPED
    if not paired:
        return -1
    if not same_contig:
        return MATE_ON_OTHER_CONTIG
    if not (flag ^ flag >> 1) & _REVERSE:
        return NOT_INWARD
    return TOO_LONG if mate_distance > MAX_FRAGMENT_LENGTH else -1


@helper
def _home_slot(name_hash: np.uint64, slot_mask: int) -> int:
    return np.int64(name_hash * MIXER >> np.uint64(24)) & slot_mask  # type: ignore[return-value]


@helper
def _vacate(waiting: NDArray[np.void], slot: int) -> None:
    """Empty a slot, and move later entries back so that each can still be found."""
    slot_mask = len(waiting) - 1
    later = (slot + 1) & slot_mask
    while waiting[later].name:
        if (later - _home_slot(waiting[later].name, slot_mask)) & slot_mask >= (later - slot) & slot_mask:
            waiting[slot] = waiting[later]
            slot = later
        later = (later + 1) & slot_mask
    waiting[slot].name = 0
