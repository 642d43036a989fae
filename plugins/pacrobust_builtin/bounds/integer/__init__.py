"""A network over a box as a mixed-integer linear program (MILP; Tjeng et al., 2019)."""
