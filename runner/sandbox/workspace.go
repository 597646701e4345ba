package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The entries of a workspace.
const (
	workDir    = "work"
	inDir      = "in"
	outDir     = "out"
	homeDir    = "home"
	tempDir    = "tmp"
	resultFile = "result.json"
)

// A Workspace is the files, variables and log of one program. It confines
// nothing and starts nothing: that is an executor's part.
type Workspace struct {
	spec    Spec
	dir     string
	secrets *masker
	log     *jobLog
}

// NewWorkspace checks spec for a program that will see its workspace at dir.
func NewWorkspace(spec Spec, dir string) (*Workspace, error) {
	if len(spec.Argv) == 0 || spec.Argv[0] == "" {
		return nil, errors.New("there is no program to run")
	}
	if slices.ContainsFunc(spec.Argv, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, errors.New("an argument holds a NUL byte")
	}
	if spec.Dir = cmp.Or(spec.Dir, "."); !filepath.IsLocal(spec.Dir) {
		return nil, fmt.Errorf("the directory %q is outside the job's files", spec.Dir)
	}
	for _, vars := range []map[string]string{spec.Env, spec.Secrets} {
		for name, value := range vars {
			if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
				return nil, fmt.Errorf("%q cannot be passed as a variable: its name holds \"=\", or it holds a NUL byte", name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Secrets)) {
		if spec.Secrets[name] == "" {
			return nil, fmt.Errorf("the secret %s is empty", name)
		}
	}
	spec.Limits = Limits{
		Memory:    cmp.Or(spec.Limits.Memory, 2<<30),
		Processes: cmp.Or(spec.Limits.Processes, 512),
		Output:    cmp.Or(spec.Limits.Output, 16<<20),
		Log:       cmp.Or(spec.Limits.Log, 4<<20),
	}
	secrets := newMasker(spec.Secrets)
	return &Workspace{spec, dir, secrets, &jobLog{out: spec.Log, secrets: secrets, limit: spec.Limits.Log}}, nil
}

// Dir is where the program starts.
func (w *Workspace) Dir() string { return filepath.Join(w.dir, workDir, w.spec.Dir) }

// Log takes what the program prints.
func (w *Workspace) Log() io.Writer { return w.log }

// Environ is the program's whole environment.
func (w *Workspace) Environ(searchPath string) []string {
	vars := map[string]string{
		"PATH":   searchPath,
		"HOME":   filepath.Join(w.dir, homeDir),
		"TMPDIR": filepath.Join(w.dir, tempDir),
		"LANG":   "C.UTF-8",
	}
	maps.Copy(vars, w.spec.Env)
	maps.Copy(vars, w.spec.Secrets)
	vars["SLUICE_IN"] = filepath.Join(w.dir, inDir)
	vars["SLUICE_OUT"] = filepath.Join(w.dir, outDir)
	vars["SLUICE_RESULT"] = filepath.Join(w.dir, resultFile)
	env := make([]string, 0, len(vars))
	for name, value := range vars {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env
}

// WithTimeout returns a context that ends when the program's time is up.
func (w *Workspace) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.spec.Timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, w.spec.Timeout, fmt.Errorf("timed out after %s", w.spec.Timeout))
}

// Stage fills the empty directory root.
func (w *Workspace) Stage(root *os.Root) error {
	for _, dir := range []string{workDir, inDir, outDir, homeDir, tempDir} {
		if err := root.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return w.stageFiles(root)
}

func (w *Workspace) stageFiles(root *os.Root) error {
	s := stager{root, map[string]bool{workDir: true, inDir: true, outDir: true}}
	for dir, files := range map[string]Files{workDir: w.spec.Work, inDir: w.spec.In, outDir: w.spec.Out} {
		for name, file := range files {
			if !fs.ValidPath(name) {
				return fmt.Errorf("%q is not a plain relative path", name)
			}
			// What an earlier program left but was not read stays absent.
			if file.Link != "" || file.Refused != "" {
				continue
			}
			if err := s.write(path.Join(dir, name), file); err != nil {
				return fmt.Errorf("copying the job's files: %w", err)
			}
		}
	}
	return s.mkdirAll(path.Join(workDir, filepath.ToSlash(w.spec.Dir)))
}

type stager struct {
	root *os.Root
	made map[string]bool
}

func (s stager) mkdirAll(dir string) error {
	if s.made[dir] {
		return nil
	}
	if err := s.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	s.made[dir] = true
	return s.root.Mkdir(dir, 0o755)
}

func (s stager) write(name string, file File) error {
	if err := s.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if file.Executable {
		mode = 0o755
	}
	return s.root.WriteFile(name, file.Data, mode)
}
