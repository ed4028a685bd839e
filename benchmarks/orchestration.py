"""What a tick of each sensor costs, over many finished datasets."""

import os
import tempfile
import time
from pathlib import Path

from timing import prepare

DATASETS = 100


def ticks(scratch: Path) -> None:
    import dagster as dg
    import numpy as np

    from lb_agent import run_autopilot
    from lb_agent.drivers.sensors import agent_sensor, folder_sensor
    from lb_assets.graph.resources import open_instance

    for number in range(DATASETS):
        folder = scratch / f"study{number}"
        folder.mkdir()
        rows = [
            f"f{row},{a},{b},{c}" for row, (a, b, c) in enumerate(np.random.default_rng(number).normal(size=(2, 3)))
        ]
        (folder / "table.csv").write_text("\n".join(["feature,A,B,C", *rows]))
        run_autopilot(folder, out=scratch / f"out{number}")
    with open_instance() as instance:
        for sensor in (agent_sensor, folder_sensor):
            begun = time.perf_counter()
            result = sensor(dg.build_sensor_context(instance=instance))
            seconds = time.perf_counter() - begun
            print(f"{sensor.name}, {DATASETS} datasets: {seconds:.2f} s, {len(result.run_requests or [])} requests")


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"LB_HOME": f"{name}/home", "DAGSTER_HOME": f"{name}/home/dagster"}
        ticks(Path(name))
