"""Planning a suite, and running each of its runs to a folder that can always be resumed."""
