# Gates a pull request on p99. Copy it to .github/workflows/; docs/pull-requests.md says what to change.
name: Latency

on: pull_request

permissions:
  contents: read

env:
  PORT: 8000
  RULE: e2e.p99<=300ms
  REQUESTS: 1000

jobs:
  p99:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4

      - name: Install Tailgate
        env:
          SOURCE: ${{ vars.TAILGATE_GIT_URL }}
        run: |
          git clone --quiet --depth 1 "$SOURCE" "$RUNNER_TEMP/tailgate"
          make -C "$RUNNER_TEMP/tailgate" install PREFIX="$RUNNER_TEMP/tools"
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"

      - name: Start the service
        run: |
          # The simulator stands in for your service.
          tailgate sim --port "$PORT" --ttft 20ms --itl 1ms >"$RUNNER_TEMP/service.log" 2>&1 &
          curl -fsS --retry 30 --retry-delay 1 --retry-all-errors "http://127.0.0.1:$PORT/health"

      - name: Gate on p99
        run: |
          tailgate bench --url "http://127.0.0.1:$PORT/v1" --concurrency 20 --warmup 20 --requests "$REQUESTS" \
            --output-tokens 16 --seed 1 --slo "$RULE" --label "commit=$GITHUB_SHA" --out latency

      - name: Show the result
        if: ${{ !cancelled() && hashFiles('latency/run.json') != '' }}
        run: |
          # Its exit code is the verdict again, which the step above has given.
          tailgate report latency --format markdown >>"$GITHUB_STEP_SUMMARY" || true

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: latency
          path: latency
