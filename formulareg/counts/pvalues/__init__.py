"""P-values for counts: from the χ² tail, by enumeration, or by simulation."""
