version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      # A struct tag cannot be broken across lines.
      - linters: [lll]
        source: '`sim:"'
      # The tests of stored formats are kept as they were released.
      - linters: [lll]
        path: (store/encoding|e2e/formats(_write)?)_test\.go
      # Nothing useful can be done when printing or closing fails.
      - linters: [errcheck]
        text: 'Error return value of `(fmt\.Fprint(f|ln)?|(.*\.)?Close[A-Za-z]*)` is not checked'

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
