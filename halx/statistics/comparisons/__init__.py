"""The config's comparisons: a class for each kind, their designs and the tables that describe them."""
