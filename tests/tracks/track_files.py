"""Tracks written from arrays with a value for each base, which are the oracle."""

import gzip

import numpy as np
import pyBigWig


def runs(values):
    """Start, end and value of each run of equal values. NaN is a gap."""
    starts = np.flatnonzero(np.append(True, np.diff(np.nan_to_num(values, nan=-1e9)) != 0))
    ends = np.append(starts[1:], len(values))
    return [(int(s), int(e), float(values[s])) for s, e in zip(starts, ends, strict=True) if not np.isnan(values[s])]


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write_bedgraph(path, genome):
    rows = (f"{contig}\t{s}\t{e}\t{value:g}\n" for contig, values in genome.items() for s, e, value in runs(values))
    return write_text(path, "".join(rows))


def write_bigwig(path, genome, lengths=None):
    with pyBigWig.open(str(path), "w") as track:
        track.addHeader([(contig, (lengths or {}).get(contig, len(values))) for contig, values in genome.items()])
        for contig, values in genome.items():
            starts, ends, levels = map(list, zip(*runs(values), strict=True))
            track.addEntries([contig] * len(starts), starts, ends=ends, values=levels)
    return path


def write_bins(path, counts, size):
    """`counts` has an array of bins for each contig."""
    rows = (f"{c}\t{i * size}\t{(i + 1) * size}\t{n}\n" for c, own in counts.items() for i, n in enumerate(own))
    return write_text(path, "".join(rows))


def coverage(seed, *, step=50, length=300_000, mean=2.0):
    rng = np.random.default_rng(seed)
    genome = {contig: rng.poisson(mean, length // step).astype(float) for contig in ("chr1", "chr2")}
    for values in genome.values():
        values[[0, -1]] = 1
    return {contig: np.repeat(values, step) for contig, values in genome.items()}
