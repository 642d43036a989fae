"""What the published datasets share: finding a copy, and fetching one."""
