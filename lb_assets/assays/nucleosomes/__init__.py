"""Where nucleosomes sit: profiles at sites, promoter features and genome-wide tracks."""
