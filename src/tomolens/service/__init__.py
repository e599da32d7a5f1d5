"""Tasks run from INPUT to OUT: once, over a cohort, beside a PACS, or from the viewer."""
