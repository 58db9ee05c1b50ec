"""Code factors as columns, settle the rows used, and encode new rows."""
