version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, unconvert, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      # Errors end in a hint, which may be a sentence.
      checks: [all, -ST1000, -ST1003, -ST1005, -QF1008]
formatters:
  enable: [gofmt]
