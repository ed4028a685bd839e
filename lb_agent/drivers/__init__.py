"""What starts work through Dagster: jobs, sensors, the schedule, the headless loop and the UI."""
