package scaffold

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"cuelang.org/go/cue/literal"

	"github.com/sluice-ci/sluice/cue"
)

//go:embed repo jobs
var templates embed.FS

const attributes = `# Signatures and digests cover exact bytes, so no checkout may change line ends.
/grants/** -text
/answers/** -text
/jobs/** text=auto eol=lf
/lib/** text=auto eol=lf
`

// IsNew reports whether the directory is not yet a config repo.
func (d *Dir) IsNew() bool { return !d.Has("policy") && !d.Has("jobs") }

// Begin writes what a config repo lacks. Only a new one gets the first policy
// and job, so that what a person deleted stays deleted.
func (d *Dir) Begin() error {
	files := Files{}
	if d.IsNew() {
		first, err := fs.Sub(templates, "repo")
		if err == nil {
			files, err = Copy(first, ".")
		}
		if err != nil {
			return err
		}
	}
	files[".gitattributes"] = attributes
	for name, data := range cue.ModuleFiles() {
		if name == "cue.mod/module.cue" {
			files[name] = string(data)
		} else if err := d.Put(name, string(data)); err != nil { // The schemas follow this version of Sluice.
			return err
		}
	}
	return d.Fill(files)
}

func quote(s string) string { return literal.String.Quote(s) }

// Approver is a policy's first approver. The key may be empty.
func Approver(login string, id int64, key string) Files {
	keys := ""
	if key != "" {
		keys = fmt.Sprintf(", keys: [%s]", quote(key))
	}
	return Files{"policy/approvers.cue": fmt.Sprintf(`package policy

// Who may sign, review and merge grants. The id is the forge's number for the
// account. After a change here is merged, run "sluice init" again.
approvers: %s: {id: %d%s}
`, quote(strings.ToLower(login)), id, keys)}
}

// ApproverKey gives a key to an approver who has none.
func ApproverKey(name string, id int64, key string) Files {
	return Files{fmt.Sprintf("policy/key-%d.cue", id): fmt.Sprintf("package policy\n\napprovers: %s: keys: [%s]\n", quote(name), quote(key))}
}

// RunnerKey lists the runner's public key.
func RunnerKey(key string) Files {
	return Files{"policy/runner.cue": fmt.Sprintf(`package policy

// It signs the ledger. Its private half is the secret SLUICE_RUNNER_KEY.
runnerKeys: [{key: %s}]
`, quote(key))}
}
