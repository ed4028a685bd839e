"""How many processors there are to use."""

MAX_THREADS = 8  # for one sample: beyond this, pairing on one thread is the limit


def usable_processors() -> int:
    """Within the affinity mask and the CPU quota that a batch system or a container has set."""
    from loky import cpu_count

    return cpu_count()
