"""The figures. Each module describes its plots; `canvas` draws them."""
