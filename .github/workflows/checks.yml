name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  nox:
    name: ${{ matrix.checks }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", checks: tests-3.11 }
          - { python: "3.13", checks: tests-3.13 }
          - { python: "3.13", checks: stub_gpus }
          - { python: "3.13", checks: stub_extras cuda_compile }
          - { python: "3.13", checks: sklearn_suite other_tools }
          - { python: "3.13", checks: docs examples }
          - { python: "3.13", checks: kernels }
          - { python: "3.11", checks: oldest other_arrays }
          - { python: "3.11", checks: lint types package }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The package check clones the checkout.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: command -v dot || { sudo apt-get update -q && sudo apt-get install -qy graphviz; }
        if: startsWith(matrix.checks, 'tests')
      - run: python -m pip install "nox[uv]"
      - run: nox --sessions ${{ matrix.checks }}
