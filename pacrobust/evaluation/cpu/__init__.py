"""CPU-only accelerations of attacks. `PACROBUST_ACCELERATE=no-cpu` turns them off."""
