"""The one Dagster code location."""

import dagster as dg

from lb_agent.drivers.jobs import ASSETS, JOBS, add_folder, answer_follow_up
from lb_agent.drivers.sensors import SWEEPS, agent_sensor, folder_sensor
from lb_assets.graph.resources import Compute

defs = dg.Definitions(
    assets=ASSETS,
    jobs=[*JOBS.values(), answer_follow_up, add_folder],
    sensors=[agent_sensor, folder_sensor],
    schedules=SWEEPS,
    resources={"compute": Compute()},
    executor=dg.in_process_executor,
)
