// Package examples holds config repos that really run. The demo uses the first.
package examples

import "embed"

// WeeklyDigest holds the directory weekly-digest.
//
//go:embed weekly-digest
var WeeklyDigest embed.FS
