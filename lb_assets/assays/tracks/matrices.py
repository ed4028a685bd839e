"""The matrices of one signal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lb_assets.assays.tracks.bins import Binned, Floats, bin_tracks, normalise
from lb_assets.assays.tracks.signals import Track
from lb_assets.assays.tracks.summary import TrackType
from lb_assets.assays.tracks.views import MAX_PROFILE_STEP, OFFSETS, central_values, locus_view, metaprofile
from lb_assets.assays.tracks.windows import Windows
from lb_assets.cohort.matrix import Matrix, MatrixInfo
from lb_assets.wording import listing, region_title


@dataclass
class Signal:
    """Comparable tracks, one of a sample, with what was made of them."""

    name: str
    tracks: list[Track]
    kind: TrackType
    binned: Binned
    matrices: list[Matrix]
    notes: list[str]

    @property
    def title(self) -> str:
        return signal_title(self.name)

    def completeness(self) -> list[float | None]:
        usual = np.isfinite(self.binned.means[self.binned.usual])
        return usual.mean(axis=0).tolist() if len(usual) else [None] * len(self.tracks)

    def add(self, what: str, title: str, features: list[str], values: Floats, **info: object) -> None:
        """Without the samples that have no value."""
        kept = np.flatnonzero(np.isfinite(values).any(axis=0))
        if len(kept):
            names = {"name": f"track_{what}_{self.name}", "title": f"{self.title} {title}", "compared": False}
            samples = [self.tracks[column].sample for column in kept]
            self.matrices.append(Matrix(MatrixInfo.model_validate(names | info), features, samples, values[:, kept]))

    def note_absent(self, what: str, values: Floats, cause: str) -> None:
        absent = [track.sample for track, own in zip(self.tracks, values.T, strict=True) if np.isnan(own).all()]
        if absent:
            self.notes.append(f"{self.title} {what} was not assessed in {listing(absent)}: {cause}.")


def signal_title(name: str) -> str:
    return (name[0].upper() + name[1:]).replace("Wps", "WPS").replace("_", " ")


def measure_signal(name: str, tracks: list[Track], windows: list[Windows], bin_size: int | None) -> Signal:
    summaries, step = [track.summary for track in tracks], max(track.step or 1 for track in tracks)
    kind: TrackType = "score" if any(own.facts.type == "score" for own in summaries) else summaries[0].facts.type
    signal = Signal(name, tracks, kind, bin_tracks(summaries, bin_size, step), [], [])
    bins = signal.binned.bins
    signal.add("means", "by bin, as given", bins, signal.binned.means, noun="bins")
    rows, values, levels = normalise(signal.binned, kind)
    titles = {bins[row]: region_title(bins[row]) for row in np.flatnonzero(rows)}
    signal.add("bins", "by bin", list(titles), values, noun="bins", compared=True, feature_titles=titles)
    signal.note_absent("across the genome", values, "too few autosomal bins have a signal")
    site_lists = [own for own in windows if not own.locus]
    if site_lists and step > MAX_PROFILE_STEP:
        signal.notes.append(f"{signal.title} has bins of {step:,} bp, which are too coarse for profiles at sites.")
    elif site_lists:
        _add_profiles(signal, site_lists)
    if loci := [own for own in windows if own.locus]:
        # A track of a few loci has no typical bin.
        levels = np.where(np.isfinite(levels), levels, [own.facts.mean_size for own in summaries])
        views = list(_loci(signal, loci, levels))
        steps = [f"{own.name} {own.locus[1] + own.step * at}" for own in loci if own.locus for at in range(own.steps)]
        signal.add("loci", "at loci", steps, np.vstack(views), noun="steps")
    return signal


def _add_profiles(signal: Signal, site_lists: list[Windows]) -> None:
    profiles = {
        sites.name: np.column_stack([metaprofile(track.summary, sites, signal.kind) for track in signal.tracks])
        for sites in site_lists
    }
    for name, values in profiles.items():
        signal.note_absent(f"at {name}", values, "the track has no signal around these sites")
    features = [f"{name} {offset}" for name in profiles for offset in OFFSETS]
    signal.add("profiles", "around sites", features, np.vstack(list(profiles.values())), noun="offsets")
    centres = np.vstack([central_values(values) for values in profiles.values()])
    signal.add("sites", "at sites", list(profiles), centres, noun="site lists", compared=True)


def _loci(signal: Signal, loci: list[Windows], levels: Floats) -> Iterator[Floats]:
    for locus in loci:
        pairs = zip(signal.tracks, levels, strict=True)
        values = np.column_stack([locus_view(track.summary, locus, signal.kind, level) for track, level in pairs])
        signal.note_absent(f"at {locus.name}", values, "the track has no value there")
        yield values
