"""What a run measured, and the HDF5 file that holds it. Nothing here imports torch."""
