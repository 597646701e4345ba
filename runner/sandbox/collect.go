package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	mostEntries   = 100_000
	deepestPath   = 64
	largestReport = 1 << 20
	holdsASecret  = "it holds a secret"
)

// Finish reads what the program left in root. The program must have ended, with
// all that it started, so that nothing changes between a check and a read.
func (w *Workspace) Finish(root *os.Root, exitCode int, fault string) Result {
	result := Result{ExitCode: exitCode, OutDir: filepath.Join(w.dir, outDir), LogTail: w.log.finish()}
	var outErr, workErr error
	result.Out, outErr = w.collect(root, outDir, "SLUICE_OUT", func(string) bool { return true }, nil)
	if w.spec.Collect != nil {
		result.Work, workErr = w.collect(root, workDir, "its copy of the repository", w.spec.Collect, w.spec.Work)
	}
	// A tree that was read in part must not pass for one with fewer files.
	if err := cmp.Or(outErr, workErr); err != nil && fault == "" {
		fault = err.Error()
	}
	result.Fault = w.secrets.mask(fault)
	if _, err := root.Lstat(resultFile); !errors.Is(err, fs.ErrNotExist) {
		report := readFile(root, resultFile, largestReport, largestReport)
		if report.Link != "" {
			report = File{Refused: "it is a symbolic link"}
		}
		result.Report = &report
	}
	return result
}

type collector struct {
	*Workspace
	wanted  func(string) bool
	given   Files
	files   Files
	room    int64
	entries int
}

func (w *Workspace) collect(root *os.Root, dir, title string, wanted func(string) bool, given Files) (Files, error) {
	c := &collector{Workspace: w, wanted: wanted, given: given, files: Files{}, room: w.spec.Limits.Output}
	if info, err := root.Lstat(dir); err != nil || !info.IsDir() {
		return c.files, fmt.Errorf("removed or replaced %s", title)
	}
	if err := c.walk(root, dir, ""); err != nil {
		return c.files, fmt.Errorf("left %s unreadable: %w", title, err)
	}
	return c.files, nil
}

func (c *collector) walk(parent *os.Root, name, prefix string) error {
	if strings.Count(prefix, "/") >= deepestPath {
		return fmt.Errorf("directories nest more than %d deep", deepestPath)
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return reason(err)
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return reason(err)
	}
	entries, err := dir.ReadDir(mostEntries - c.entries + 1)
	dir.Close()
	if err != nil && !errors.Is(err, io.EOF) {
		return reason(err)
	}
	if c.entries += len(entries); c.entries > mostEntries {
		return fmt.Errorf("it holds more than %d files", mostEntries)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		full := path.Join(prefix, entry.Name())
		if entry.IsDir() {
			if err := c.walk(root, entry.Name(), full); err != nil {
				return err
			}
		} else if c.wanted(full) {
			c.add(root, entry.Name(), full)
		}
	}
	return nil
}

func (c *collector) add(root *os.Root, name, full string) {
	if c.secrets.holds(full) {
		c.files[c.secrets.mask(full)] = File{Refused: "its name holds a secret"}
		return
	}
	// What the program was given costs no room, however much of it there is.
	free := int64(len(c.given[full].Data))
	file := readFile(root, name, c.room+free, c.spec.Limits.Output+free)
	c.room -= max(int64(len(file.Data))-free, 0)
	if len(c.spec.Secrets) > 0 && c.secrets.holds(file.Link+string(file.Data)) {
		file = File{Refused: holdsASecret}
	}
	c.files[full] = file
}

// readFile reads a regular file that fits in room, which is what is left of limit.
func readFile(root *os.Root, name string, room, limit int64) File {
	var file File
	info, err := root.Lstat(name)
	switch {
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		file.Link, err = root.Readlink(name)
	case !info.Mode().IsRegular():
		file.Refused = "it is not a regular file"
	case hardLinked(info):
		file.Refused = "it is a hard link"
	case info.Size() > limit:
		file.Refused = fmt.Sprintf("it is larger than the limit of %s", size(limit))
	case info.Size() > room:
		file.Refused = fmt.Sprintf("the files together are larger than the limit of %s", size(limit))
	default:
		file.Executable = info.Mode()&0o100 != 0
		file.Data, err = root.ReadFile(name)
	}
	if err != nil {
		return File{Refused: "it cannot be read: " + reason(err).Error()}
	}
	return file
}

// reason drops the path from an error, since the program chose it.
func reason(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
