"""Input that cannot be used gives a message with the file and the cause, and never a partial result."""

import gzip
import random
import socketserver
import struct
import threading
from contextlib import suppress

import pytest
from oracle import (
    EOF_BLOCK,
    bgzf,
    pair,
    random_bases,
    reblock,
    scan,
    stored_fragments,
    write_fasta,
    write_reads,
    write_rows,
)

from lb_assets.assays.fragmentomics.single import measure_file
from lb_assets.errors import InputError
from lb_assets.formats.reference import fasta_to_twobit
from lb_assets.options import Options
from lb_assets.reads.fragment_store import DamagedStore
from lb_assets.survey.folder import survey_folder

GENOME = random_bases(20_000, seed=1)
ALIGNER = {"ID": "bwa"}
ROWS = [("chr1", 90 * n, 90 * n + 150 + n % 30, 60, "+") for n in range(200)]


def pairs(genome=GENOME, count=200):
    return [pair(f"r{n}", 90 * n, genome=genome, tags=f"XB:B:s,1,2 RX:Z:{GENOME[n : n + 6]}") for n in range(count)]


@pytest.fixture
def fasta(tmp_path):
    return write_fasta(tmp_path / "genome.fa", chr1=GENOME)


@pytest.fixture
def refused(tmp_path):
    def check(path, cause, reference=None, *, culprit=None):
        with pytest.raises(InputError, match=cause) as error:
            measure_file(path, tmp_path / "out", reference=reference)
        assert (culprit or path).name in str(error.value)
        assert not list(tmp_path.glob("out/*"))

    return check


@pytest.fixture(params=["a.bam", "a.cram", "a.sam", "a.frag.gz", "a.frag.bgz"])
def good_file(request, tmp_path, fasta):
    path = tmp_path / request.param
    if "frag" not in path.name:
        return write_reads(path, pairs(), reference=fasta)
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bgzf)(write_rows(path, ROWS).read_bytes()))
    return path


@pytest.mark.parametrize("kept", [0, 30, 700, -28, -1])
def test_truncated_files(good_file, fasta, refused, kept):
    good_file.write_bytes(good_file.read_bytes()[:kept])
    refused(good_file, "truncated|empty", fasta)


@pytest.mark.parametrize("name", ["a.bam", "a.cram", "a.sam"])
def test_the_survey_fails_a_file_without_its_end(tmp_path, fasta, name):
    path = write_reads(tmp_path / name, pairs(count=5), reference=fasta)
    path.write_bytes(path.read_bytes()[:-28])
    (sample,) = survey_folder(tmp_path, Options()).samples
    assert sample.status == "failed" and sample.reason.startswith(f"{name} is truncated")


@pytest.mark.parametrize("suffix", ["bam", "cram", "sam"])
def test_methylation_without_a_reference_is_said_to_be_uncalled(tmp_path, fasta, suffix):
    for name, tags in {"a": "MM:Z:C+m?,0; ML:B:C,250", "b": "XM:Z:..z XG:Z:CT", "c": "XM:i:0 XG:i:0"}.items():
        write_reads(tmp_path / f"{name}.{suffix}", [pair("r", 90, genome=GENOME, tags=tags)], reference=fasta)
    said = [text for text in survey_folder(tmp_path, Options(exclude=["*.fa"])).warnings if "carry methylation" in text]
    assert len(said) == 1 and said[0].startswith("The reads of a and b carry")


def test_damage_in_the_middle(good_file, fasta, refused):
    data = good_file.read_bytes()
    middle = len(data) * 2 // 3
    good_file.write_bytes(data[:middle] + b"\n\xff\t" * 4 + data[middle + 12 :])
    refused(good_file, "corrupt", fasta)


def test_a_block_that_claims_to_be_empty_is_not_skipped(tmp_path):
    path = tmp_path / "a.frag.gz"
    first, rest = (bgzf(write_rows(path, rows).read_bytes())[:-28] for rows in (ROWS * 20, ROWS))
    path.write_bytes(first + rest[:-4] + bytes(4) + EOF_BLOCK)
    with pytest.raises(InputError, match="corrupt"):
        scan(path, folder=tmp_path)


def test_a_bam_that_ends_inside_a_record(tmp_path, refused):
    path = write_reads(tmp_path / "a.bam", pairs())
    path.write_bytes(bgzf(gzip.decompress(path.read_bytes())[:-5]))
    refused(path, "ends inside record 400")


@pytest.mark.parametrize(
    ("reads", "cause"),
    [
        ([], "holds no reads"),
        ([pair("r", 100, mapq=29)], "mapping quality"),
        ([["r\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*"]], "unmapped"),
        ([pair("r", 30_000)], "beyond its contig"),
    ],
)
def test_no_usable_fragment(tmp_path, refused, reads, cause):
    refused(write_reads(tmp_path / "a.bam", reads), cause)


def test_a_cram_needs_its_own_reference(tmp_path, fasta, refused):
    path = write_reads(tmp_path / "a.cram", pairs(), reference=fasta)
    refused(path, "without its reference")
    refused(path, "MD5 of chr1", write_fasta(tmp_path / "other.fa", chr1=GENOME[:-1] + "N"))


@pytest.mark.parametrize(
    ("name", "sequences", "cause"),
    [
        ("a.bam", {"chr1": GENOME[:-1]}, "20,000 bp in the reads and 19,999 bp in the reference"),
        ("a.bam", {"chr1": GENOME[::-1]}, "read bases differ"),
        ("a.bam", {"chr2": GENOME}, "none of their contigs"),
        ("a.bed", {"chr2": GENOME}, "lacks chr1"),
        ("a.bed", {"chr1": GENOME[:9000]}, "past its end"),
        ("a.bed", {"chr1": "N" * 15_000 + GENOME[:5000]}, "only N"),
    ],
)
def test_a_wrong_reference(tmp_path, refused, name, sequences, cause):
    path = write_reads(tmp_path / name, pairs()) if name == "a.bam" else write_rows(tmp_path / name, ROWS)
    refused(path, cause, write_fasta(tmp_path / "other.fa", **sequences))


@pytest.mark.parametrize("conversion", ["CT", "GA"])
def test_bisulfite_reads_match_their_reference(tmp_path, fasta, conversion):
    path = write_reads(tmp_path / "a.bam", pairs(GENOME.replace(*conversion)))
    assert measure_file(path, tmp_path / "out", reference=fasta).model_dump()["fragments"] == 200


@pytest.mark.parametrize("gap_start", [19_995, 4_000_000_000])
def test_a_2bit_gap_beyond_its_contig(tmp_path, refused, gap_start):
    twobit = tmp_path / "genome.2bit"
    fasta_to_twobit(write_fasta(tmp_path / "gap.fa", chr1=GENOME[:-10] + "N" * 10), twobit)
    twobit.write_bytes(twobit.read_bytes().replace(struct.pack("<2I", 19_990, 10), struct.pack("<2I", gap_start, 10)))
    refused(write_rows(tmp_path / "a.bed", ROWS), "corrupt 2bit", twobit, culprit=twobit)


@pytest.mark.parametrize("suffix", ["2bit", "fa.gz"])
def test_a_truncated_reference(tmp_path, refused, suffix):
    fasta, reference = write_fasta(tmp_path / "long.fa", chr1=random_bases(400_000, 1)), tmp_path / f"genome.{suffix}"
    fasta_to_twobit(fasta, reference)
    whole = reference.read_bytes() if suffix == "2bit" else gzip.compress(fasta.read_bytes())
    reference.write_bytes(whole[:-1000])
    refused(write_rows(tmp_path / "a.bed", ROWS), "truncated", reference, culprit=reference)


def test_one_file_twice_is_not_two_lanes(tmp_path):
    with pytest.raises(InputError, match="copies of one file"):
        scan(*(write_reads(tmp_path / name, pairs()) for name in ("a.bam", "b.bam")), folder=tmp_path)


def test_a_damaged_store_is_noticed(tmp_path):
    store = scan(write_reads(tmp_path / "a.bam", pairs()), folder=tmp_path)
    store.path.write_bytes(b"\xff" * 4 + store.path.read_bytes()[4:])
    with pytest.raises(DamagedStore):
        stored_fragments(store)


def mutations(data, count):
    rng = random.Random(1)
    extremes = [struct.pack("<i", value) for value in (0, -1, -2, 1, 33, 2**16, 2**31 - 1, -(2**31))]
    for _ in range(count):
        at = rng.randrange(len(data))
        patch = rng.choice([rng.randbytes(1), rng.randbytes(1), rng.choice(extremes)])
        yield data[:at] + patch + data[at + rng.choices([len(patch), 0, 9], [8, 1, 1])[0] :]


@pytest.mark.parametrize(("name", "count"), [("a.bam", 600), ("a.cram", 40)])
def test_mutated_stored_bytes_are_refused_or_harmless(tmp_path, fasta, name, count):
    path = write_reads(tmp_path / name, pairs(count=10), program=ALIGNER, reference=fasta)
    data = (reblock(path, 500) if name == "a.bam" else path).read_bytes()
    expected = stored_fragments(scan(path, folder=tmp_path))
    for mutated in mutations(data, count):
        path.write_bytes(mutated)
        with suppress(InputError):
            assert stored_fragments(scan(path, folder=tmp_path)) == expected


def test_mutated_records_with_valid_checksums_never_crash(tmp_path, fasta):
    reads = [*pairs(count=2), pair("x_ACGTAC", 500, contig="chrX")]
    lengths = {"chr1": 20_000, "chrX": 20_000, "chrY": 20_000}
    path = write_reads(tmp_path / "a.bam", reads, lengths=lengths, program=ALIGNER)
    data, reference = gzip.decompress(path.read_bytes()), write_fasta(fasta, **dict.fromkeys(lengths, GENOME))
    empty_y = data.replace(b"chrY\0" + struct.pack("<i", 20_000), b"chrY\0" + bytes(4))
    for index, mutated in enumerate([empty_y, *mutations(data, 250)]):
        path.write_bytes(bgzf(mutated))
        with suppress(InputError):
            measure_file(path, tmp_path / "out", reference=reference if index % 2 else None, workers=1)


def test_mutated_references_and_fragment_files_never_crash(tmp_path):
    twobit, path = tmp_path / "genome.2bit", write_rows(tmp_path / "a.bed", ROWS[:2])
    fasta_to_twobit(write_fasta(tmp_path / "small.fa", chr1=(GENOME[:90] + "NNNN") * 3, chr2="ACGT"), twobit)
    for target in (twobit, path):
        data = target.read_bytes()
        for mutated in mutations(data, 75):
            target.write_bytes(mutated)
            with suppress(InputError):
                measure_file(path, tmp_path / "out", reference=twobit)
        target.write_bytes(data)


def test_a_cram_is_read_without_a_reference_lookup_or_a_write_beside_it(tmp_path, monkeypatch):
    inputs, connections = tmp_path / "inputs", []
    inputs.mkdir()
    original = write_fasta(tmp_path / "original.fa", chr1=GENOME)
    path = write_reads(inputs / "a.cram", pairs(), program=ALIGNER, reference=original)
    reference = original.rename(inputs / "moved.fa")
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *request: connections.append(request)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("REF_PATH", f"http://127.0.0.1:{server.server_address[1]}/%s")
        try:
            summary = measure_file(path, tmp_path / "out", reference=reference)
        finally:
            server.shutdown()
    assert (summary.model_dump()["fragments"], connections) == (200, [])
    assert set(inputs.iterdir()) == {path, reference}


@pytest.mark.parametrize("name", ["a.bam", "a.cram"])
def test_a_broken_index_does_not_matter(tmp_path, name):
    path = write_reads(tmp_path / name, pairs())
    (tmp_path / f"{name}.{'bai' if name == 'a.bam' else 'crai'}").write_text("not an index")
    assert len(stored_fragments(scan(path, folder=tmp_path))) == 200
