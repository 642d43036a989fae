"""Where runs are executed: in this process, in several, or on Slurm."""
