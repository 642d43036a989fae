"""CPU-only accelerations of the probe. `PACROBUST_ACCELERATE=no-cpu` turns them off."""
