"""From suite files to checked, typed settings. Nothing here imports torch."""
