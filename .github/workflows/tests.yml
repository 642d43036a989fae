name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { environment: lint, python: "3.11" }
          - { environment: types, python: "3.11" }
          - { environment: py311, python: "3.11" }
          - { environment: py312, python: "3.12" }
          - { environment: py313, python: "3.13" }
          - { environment: oldest, python: "3.11" }
          - { environment: wheel, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e ${{ matrix.environment }}
