# Copy this to .github/workflows/, and sonde-gate to ci/. Change `make` and `./benchmark` to yours.
# Set the repository variable SONDE_DEB to the address of Sonde's .deb.
name: Performance
on: pull_request
permissions:
  contents: read
jobs:
  profile:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, and the target branch as its first parent
      - name: Install Sonde
        env:
          SONDE_DEB: ${{ vars.SONDE_DEB }}
        run: |
          curl -fsSL -o "$RUNNER_TEMP/sonde.deb" "$SONDE_DEB"
          sudo apt-get update
          sudo apt-get install -y "$RUNNER_TEMP/sonde.deb"
          sudo sysctl kernel.perf_event_paranoid=1
      - name: Compare with the target branch
        run: ci/sonde-gate HEAD^ make ./benchmark
      - name: Show the verdict
        if: ${{ !cancelled() && hashFiles('sonde-report/diff.md') != '' }}
        run: cat sonde-report/diff.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: sonde-report
          path: sonde-report/*.html
