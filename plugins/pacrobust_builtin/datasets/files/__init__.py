"""Handling files safely: the cache, downloads and archives."""
