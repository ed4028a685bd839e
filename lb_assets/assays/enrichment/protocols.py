"""The kinds of enriched library, by the names that people give them."""

import re

WHOLE_GENOME = "none"
UNSPECIFIED = "enrichment"
TITLES = {
    "cfmedip": "cfMeDIP",
    "medip": "MeDIP",
    "mbd": "MBD",
    "cfchip": "cfChIP",
    "5hmc": "5hmC",
    UNSPECIFIED: "enrichment",
}
NOT_OF_METHYL_CPG = ("cfchip", "5hmc")
REGION_NAME = r"^(?P<chrom>(?i:chr)\w+?|\d{1,2}|[XY]|MT)[:_. -](?P<start>\d{1,10})[:_. -](?P<end>\d{1,10})(?:$|\D)"
_NAMES = {
    "5hmc": r"(cf)?5.?hmc(.?seal)?|hme.?seal|(cf)?h.?medip",
    "cfmedip": r"cf.?medip",
    "medip": r"medip",
    "mbd": r"cf.?mbd|mbd(?=.?(seq|cap))|methyl.?cap",
    "cfchip": r"cf.?chip|chip(?=.?seq)",
    WHOLE_GENOME: r"(u?lp.?|s)?wgs|input|wgbs|wxs|wes",
}
_PROTOCOL = re.compile(
    "(?<![a-z])(?:" + "|".join(f"(?P<_{name}>{pattern})" for name, pattern in _NAMES.items()) + ")(.?seq)?(?![a-z])"
)
_ONLY_AS_OPTIONS = {"chip": "cfchip", "mbd": "mbd", "methylationenrichment": UNSPECIFIED, UNSPECIFIED: UNSPECIFIED}


def protocols_in(text: str) -> set[str]:
    """Those that a file name or a cell mentions. `WHOLE_GENOME` stands for any library without a pull-down."""
    return {name[1:] for found in _PROTOCOL.finditer(text.lower()) for name, hit in found.groupdict().items() if hit}


def protocol_named(name: str) -> str | None:
    """The enriched protocol that an option's value stands for, such as `cfMeDIP-seq`."""
    if _PROTOCOL.fullmatch(name.lower()):
        return next(iter(protocols_in(name) - {WHOLE_GENOME}), None)
    return _ONLY_AS_OPTIONS.get(re.sub(r"[\W_]", "", name.lower()))


def why_withheld(protocol: str) -> str:
    return (
        f"the depth of {TITLES[protocol]} libraries follows the pull-down, not the genome (if these are "
        f"whole-genome reads, pass --enrichment {WHOLE_GENOME})"
    )
