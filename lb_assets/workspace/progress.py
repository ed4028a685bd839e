"""The progress bar of long work. It shows only on a terminal."""

from tqdm import tqdm


def byte_progress(total: int, title: str) -> tqdm:
    return tqdm(total=total, desc=title, unit="B", unit_scale=True, disable=None, leave=False, delay=0.5)
