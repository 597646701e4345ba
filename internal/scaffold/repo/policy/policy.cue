package policy

import "github.com/sluice-ci/sluice/schema"

schema.#Policy

// Every file here is part of the one policy: who approves, and which effects exist.
//
//	approvers: ada: {id: 1041, keys: ["ssh-ed25519 AAAA…"]}
//	effects: mail: {kind: "sends_email", hosts: ["smtp.example.com:587"], secrets: ["SMTP_PASSWORD"]}
//
// Whoever can read the repository can read its ledger, so a public one needs:
//
//	publicLedger: true
