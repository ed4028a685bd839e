"""The report, in HTML and Markdown, from result tables alone."""
