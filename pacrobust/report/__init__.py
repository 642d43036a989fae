"""Tables and figures. They read the store and nothing else, and need no torch."""
