package cue

import "time"

// The limits on a config repo. Reference lists them.
const (
	maxJobs         = 20_000
	maxFileBytes    = 8 << 20
	maxDirBytes     = 16 << 20 // of CUE, in policy/, lib/ or one job directory
	maxDirEntries   = 50_000   // below one of those
	maxDepth        = 64       // of directories, values and documents
	maxValueBytes   = 64 << 20 // of one directory, once evaluated
	maxInputBytes   = 1 << 20
	maxDataBytes    = 16 << 20 // of a document that a schema checks
	maxDataValues   = 300_000
	maxDataItems    = 20_000 // in one list or object, where the evaluator takes quadratic time
	maxOutputName   = 200
	maxPatternBytes = 1000
	maxGlobGroups   = 4
	maxProblems     = 100 // listed for one directory

	evalTime   = 15 * time.Second
	evalMemory = 1 << 30
)
