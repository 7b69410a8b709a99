name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        env: [lint, tests, plugins, slurm]
    # Debian, for its Chromium, TeX and Slurm, and root, to start Slurm.
    container: python:3.14-bookworm
    env:
      # The reference data is not in the repository, so here the tests that need it are skipped, with their reason.
      VPBENCH_ALLOW_SKIPS: "1"
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v7
      - if: matrix.env == 'tests'
        run: >-
          apt-get update && apt-get install -y --no-install-recommends
          chromium chromium-driver poppler-utils texlive-latex-recommended
      - if: matrix.env == 'slurm'
        run: apt-get update && apt-get install -y --no-install-recommends slurm-wlm munge
      - run: pip install tox tox-uv && tox run -e ${{ matrix.env }}
