"""The command line. Commands import what needs torch only when they run."""
