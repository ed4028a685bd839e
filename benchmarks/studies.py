"""`lb run` on each public study, from the files as they are: `python benchmarks/studies.py DATA [NAME...]`."""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from timing import LB, measure, prepare

STUDIES = [
    "tables/cancerseek --control Normal",
    "tables/cancerseek --control Normal --features 'Ω score'",
    "tables/cfmedip_gastric --assay cfmedip",
    "tables/cfrna_gse142987",
    "tables/cfrna_gse142987 --count-test deseq2",
    "tables/cfrna_loy2024 --case MISC",
    "tables/ctc --cell-platform CellSearch",
    "tables/dpcr_biorad",
    "tables/dpcr_qiacuity",
    "tables/ev_nta",
    "tables/geo_series_matrix",
    "tables/metabolomics",
    "tables/mirna_draculr",
    "tables/mirna_elias2017",
    "tables/mirna_lynch",
    "tables/ms_proteomics",
    "tables/olink_gisby2021",
    "tables/olink_vendor_example --label Treatment --case Treated",
    "tables/somascan --label Sex --case M",
    "variants/cairo5_plasma_wbc",
]

if __name__ == "__main__":
    prepare()
    data, chosen, headlines = Path(sys.argv[1]), sys.argv[2:] or [""], []
    print("| Study | CPU s | Wall s | Peak MB |\n|---|--:|--:|--:|")
    for study in (study for study in STUDIES if any(name in study for name in chosen)):
        folder, *options = shlex.split(study)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["LB_HOME"] = f"{scratch}/home"
            cost = measure([LB, "run", data / folder, "--out", f"{scratch}/out", *options])
            headlines.append(f"{study}: {json.loads(Path(scratch, 'out', 'summary.json').read_text())['headline']}")
        print(f"| `{study}` | {cost.cpu:.0f} | {cost.wall:.0f} | {cost.peak_mb:,.0f} |", flush=True)
    print("", *headlines, sep="\n\n")
