package policy

import "path"

// Dir is the directory of a config repo that holds decisions.
const Dir = "grants"

// SignatureSuffix turns a decision's path into that of its signature.
const SignatureSuffix = ".sig"

// Path is where a decision is kept.
func Path(id string) string { return path.Join(Dir, id+".json") }

// AttachmentDir holds what a decision's reviewers read beside it.
func AttachmentDir(id string) string { return path.Join(Dir, id) }

// ContentPath is where a grant keeps the bytes that it pins for one input
// ("job/output") of job. Private bytes are there only encrypted.
func ContentPath(id, job, input string, private bool) string {
	if private {
		return path.Join(AttachmentDir(id), "private", job, input+".age")
	}
	return path.Join(AttachmentDir(id), "drafts", job, input)
}
