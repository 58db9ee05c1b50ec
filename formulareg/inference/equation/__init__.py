"""A fit's equation, as arithmetic on the data's columns."""
