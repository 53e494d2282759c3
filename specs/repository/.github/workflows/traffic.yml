# Set the repository variable TRAFSPEC_DEB to the URL of your trafspec package.
name: Traffic tests

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "0 2 * * *"

permissions:
  contents: read

jobs:
  smoke:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    container: debian:bookworm
    steps:
      - name: Install trafspec
        env:
          TRAFSPEC_DEB: ${{ vars.TRAFSPEC_DEB }}
        run: |
          apt-get update
          apt-get install -y ca-certificates curl git
          curl -fsSL -o /tmp/trafspec.deb "$TRAFSPEC_DEB"
          apt-get install -y --no-install-recommends /tmp/trafspec.deb
      - uses: actions/checkout@v4
      - name: Check and rehearse
        run: |
          trafspec fmt --check .
          trafspec check .
          trafspec run products --tag smoke --junit results.xml
      # A folder whose name starts with a dot is left out of `.`.
      - if: always() && github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: .base
      # `diff` exits with 1 for a change, which is for the reviewer to judge.
      - name: Show what the change does
        if: always() && github.event_name == 'pull_request'
        run: |
          trafspec diff .base/products products || test $? = 1
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: smoke
          path: results.xml

  # A lab file can run commands, so this job never runs for a pull request.
  nightly:
    if: github.event_name == 'schedule'
    strategy:
      fail-fast: false
      matrix:
        include:
          - { product: edge, lab: bench }
          - { product: core, lab: rack }
    runs-on: [self-hosted, "${{ matrix.lab }}"]
    concurrency: lab-${{ matrix.lab }}
    env:
      PRODUCT: ${{ matrix.product }}
      LAB: ${{ matrix.lab }}
    steps:
      - uses: actions/checkout@v4
      - name: Test the device
        run: |
          if test -f "baselines/$PRODUCT.json"; then BASELINE="--baseline baselines/$PRODUCT.json"; fi
          trafspec run "products/$PRODUCT.traf" --lab "labs/$LAB.toml" $BASELINE --json results.json --junit results.xml --html report.html
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightly-${{ matrix.product }}
          path: |
            results.json
            results.xml
            report.html
