package policy

// A cycle a day, with the default thresholds and caps written out.
initiative: {fresh: "1d", actAbove: 70, askAbove: 40, maxOpenIssues: 3, maxActs: 1}
