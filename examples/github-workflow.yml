# Copy to .github/workflows/. It expects specs under evals/, and vercel-eval's Git URL in the variable VERCEL_EVAL_GIT.
name: evals
on:
  pull_request:
  # A pull request can read its base branch's cache, but not another pull request's. So a push saves the base run.
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  evals:
    runs-on: ubuntu-24.04
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.sha }}
      # The keys that your specs' models need. GitHub gives none to a pull request from a fork.
      ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      NO_MODELS: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository && '--no-models' || '' }}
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
          sudo apt-get update && sudo apt-get install -y bubblewrap apparmor-profiles
          # Without this profile, AppArmor keeps bubblewrap from starting.
          sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
          vercel-eval doctor --isolation bubblewrap
      - name: Validate
        if: github.event_name == 'pull_request'
        run: vercel-eval validate --format github evals
      # This goes first, so that the summary leads with the verdicts that the pull request flips.
      - name: Prove the tasks
        if: github.event_name == 'pull_request'
        run: vercel-eval check evals --base "$BASE" ${NO_MODELS:+--no-models} --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Say what changed
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: vercel-eval diff --base "$BASE" evals --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Look for the base branch's results
        id: cache
        uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/base
          key: evals-${{ env.BASE }}${{ env.NO_MODELS }}
      # With --min-pass-rate 0, only an error stops a run's step. Failures are left to the comparison.
      - name: Run the base branch
        run: |
          if [ ! -d "$RUNNER_TEMP/base" ] && git cat-file -e "$BASE:evals"; then
            git worktree add --detach "$RUNNER_TEMP/tree" "$BASE"
            # An eval that is broken there, or that needs a model, must not block the pull request.
            vercel-eval run "$RUNNER_TEMP/tree/evals" ${NO_MODELS:+--no-models} --keep never --min-pass-rate 0 --output "$RUNNER_TEMP/base" ||
              [ $? = 3 ] || [ -n "$NO_MODELS" ]
          fi
      # Saved here, because a regression fails the job, and actions/cache saves only after a job that succeeds.
      - name: Save the base branch's results
        if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/base
          key: evals-${{ env.BASE }}${{ env.NO_MODELS }}
      - name: Run what changed
        if: github.event_name == 'pull_request'
        run: vercel-eval run evals --changed "$BASE" ${NO_MODELS:+--no-models} --keep never --min-pass-rate 0 --output "$RUNNER_TEMP/run"
      # For agents whose results vary, or to guard scores and metrics, use --fail-on worse, and --trials in both runs.
      - name: Stop a regression
        if: github.event_name == 'pull_request'
        run: |
          if [ -d "$RUNNER_TEMP/base" ]; then
            vercel-eval compare "$RUNNER_TEMP/base" "$RUNNER_TEMP/run" --fail-on regressed --format markdown >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          if [ -d "$RUNNER_TEMP/run" ]; then
            vercel-eval report "$RUNNER_TEMP/run" --format markdown >> "$GITHUB_STEP_SUMMARY"
          fi
