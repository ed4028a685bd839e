"""Cancer genes that are often gained or lost. Positions are Ensembl 103's transcription starts, to 10 kb."""

# Gene, chromosome, then megabases in hg19 and in hg38.
_ONCOGENES = """
MYCL 1 40.37 39.90, NRAS 1 115.26 114.72, MCL1 1 150.55 150.58, MDM4 1 204.49 204.52, AKT3 1 244.01 243.85,
MYCN 2 16.08 15.94, ALK 2 30.14 29.92, PIK3CA 3 178.87 179.15, SOX2 3 181.43 181.71, FGFR3 4 1.80 1.79,
PDGFRA 4 55.10 54.23, KIT 4 55.52 54.66, TERT 5 1.30 1.30, CCND3 6 41.91 41.94, VEGFA 6 43.74 43.77,
ESR1 6 152.13 151.81, EGFR 7 55.09 55.02, CDK6 7 92.47 92.84, MET 7 116.31 116.67, BRAF 7 140.62 140.92,
FGFR1 8 38.33 38.47, MYC 8 128.75 127.74, CD274 9 5.45 5.45, FGFR2 10 123.36 121.60, CCND1 11 69.46 69.64,
YAP1 11 101.98 102.11, CCND2 12 4.38 4.27, KRAS 12 25.40 25.25, CDK4 12 58.15 57.75, MDM2 12 69.20 68.81,
NKX2-1 14 36.99 36.52, AKT1 14 105.26 104.80, IGF1R 15 99.19 98.65, ERBB2 17 37.86 39.70, CCNE1 19 30.30 29.81,
AKT2 19 40.79 40.29, BCL2L1 20 30.31 31.72, ZNF217 20 52.21 53.59, AURKA 20 54.97 56.39, AR X 66.76 67.54
"""
_SUPPRESSORS = """
ARID1A 1 27.02 26.70, MSH2 2 47.63 47.40, VHL 3 10.18 10.14, MLH1 3 37.03 36.99, SETD2 3 47.21 47.16,
BAP1 3 52.44 52.41, PBRM1 3 52.71 52.68, FBXW7 4 153.46 152.54, PIK3R1 5 67.51 68.22, CHD1 5 98.26 98.93,
APC 5 112.07 112.74, NKX3-1 8 23.54 23.68, CDKN2A 9 21.98 21.97, PTEN 10 89.62 87.86, ATM 11 108.09 108.22,
CDKN1B 12 12.87 12.72, BRCA2 13 32.89 32.32, RB1 13 48.88 48.30, CDH1 16 68.77 68.74, TP53 17 7.59 7.69,
MAP2K4 17 11.92 12.02, NF1 17 29.42 31.09, BRCA1 17 41.28 43.13, SMAD4 18 48.56 51.03, STK11 19 1.21 1.21,
KEAP1 19 10.61 10.50, SMARCB1 22 24.13 23.79, NF2 22 30.00 29.60
"""
_BUILDS = ("hg19", "hg38")
_GENES = {
    gained: [entry.split() for entry in text.split(",")] for gained, text in enumerate((_SUPPRESSORS, _ONCOGENES))
}


def cancer_genes(build: str | None, chrom: str, start: int, end: int, *, gained: bool) -> list[str]:
    """The oncogenes in a gain, or the tumour suppressors in a loss. None are known in another build."""
    if build not in _BUILDS:
        return []
    return [
        name
        for name, number, *positions in _GENES[gained]
        if f"chr{number}" == chrom and start <= float(positions[_BUILDS.index(build)]) * 1e6 < end
    ]
