"""The sizes past which a model is refused, before anything large is allocated."""

MOST_TERMS = 5_000
MOST_COLUMNS = 5_000
MOST_CROSSED_FACTORS = 8  # in one term; choosing their coding takes time that grows as 4**k
HIGHEST_DEGREE = 100
MOST_SPLINE_COLUMNS = 500
LARGEST_MAGNITUDE = 1e100  # squares, and their rounding errors, must fit in a float64
