# As .github/workflows/agentsan.yml, scans the server in this repository. Replace OWNER and COMMIT
# by those of your copy of agentsan.
name: agentsan
on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read
  security-events: write

jobs:
  scan:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: npm ci && npm run build
      - id: agentsan
        uses: OWNER/agentsan@COMMIT
        with:
          command: node dist/index.js {workspace}
      - if: ${{ !cancelled() && steps.agentsan.outputs.sarif != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.agentsan.outputs.sarif }}
          category: agentsan
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: agentsan, path: agentsan-out}
