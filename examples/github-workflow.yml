# Copy to .github/workflows/. It expects specs under evals/, and vercel-eval's Git URL in the variable VERCEL_EVAL_GIT.
name: evals
on: pull_request
permissions:
  contents: read

jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        env:
          SOURCE: ${{ vars.VERCEL_EVAL_GIT }}
        run: |
          pip install "git+$SOURCE"
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0  # or bubblewrap cannot start
      - name: Validate
        run: vercel-eval validate --format github evals
      - name: Say what changed
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: vercel-eval diff --base "$BASE" evals --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Prove the tasks
        run: vercel-eval check evals
      - name: Run
        run: vercel-eval run evals --keep never --output "$RUNNER_TEMP/run" --junit "$RUNNER_TEMP/junit.xml"
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          if [ -d "$RUNNER_TEMP/run" ]; then
            vercel-eval report "$RUNNER_TEMP/run" --format markdown >> "$GITHUB_STEP_SUMMARY"
          fi
