"""One step of `lb fragments` as a command of its own, for benchmarks/panel.py: `panel_feature.py FOLDER STEP`."""

import sys
from pathlib import Path

from lb_assets.assays.nucleosomes.contract import AT_SITES
from lb_assets.formats.reference import Reference
from lb_assets.options import Settings
from lb_assets.reads.fragment_store import FragmentStore


def run_step(folder: Path, step: str) -> None:
    store, out = folder / "store", folder / "out" / step
    out.mkdir(parents=True, exist_ok=True)
    if step == "scan":
        from lb_assets.reads.scan import scan_to_store

        return scan_to_store([(folder / "reads.bam", "bam")], store)
    reference = None if step in ("lengths", "intervals") else Reference(folder / "genome.2bit", folder)
    if step.endswith(AT_SITES):
        from lb_assets.assays.nucleosomes.library import open_library
        from lb_assets.assays.nucleosomes.signals import write_track
        from lb_assets.reads.site_lists import load_site_lists

        settings = Settings(sites=[folder / "sites.bed"])
        library = open_library(FragmentStore(store), None, settings)
        write_track(out, step, library, load_site_lists(settings.sites, None, library.lengths, None), None)
        return None

    from lb_assets.assays.fragmentomics import sample
    from lb_assets.reads.selection import open_reads

    reads, results = open_reads(FragmentStore(store), reference, Settings(), pulled_down=False), sample.Results(out)
    if not step.startswith("interval"):  # lengths, bins and motifs are counted in one pass
        sample.measure_sample(reads.store, out, reference=reference, settings=Settings())
    else:
        (out / "interval_end_motifs.tsv").unlink(missing_ok=True)
        sample.add_intervals(
            reads, results, folder / "intervals.bed", sum(c.fragments for c in reads.store.index.chunks)
        )
    return None


if __name__ == "__main__":
    run_step(Path(sys.argv[1]), sys.argv[2])
