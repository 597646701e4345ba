// Package marked keeps generated blocks up to date inside files that people
// edit too. A block lies between the lines "# sluice:begin NAME" and "# sluice:end".
package marked

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	begin = "# sluice:begin "
	end   = "# sluice:end"
	// maxSize is far above any real workflow or list of owners.
	maxSize = 1 << 20
)

// Read returns a file's text.
func Read(fsys fs.FS, name string) (string, error) {
	if info, err := fs.Stat(fsys, name); err == nil && info.Size() > maxSize {
		return "", fmt.Errorf("it is over the limit of %d MiB", maxSize>>20)
	}
	data, err := fs.ReadFile(fsys, name)
	if err == nil {
		data, err = text.Decode(data)
	}
	return string(data), err
}

// A block's text is file[from:to], and line is the number of its first mark.
type block struct {
	name           string
	from, to, line int
}

// blocks leaves out one that does not end before the next begins.
func blocks(file string) (found []block) {
	var open block
	at, number := 0, 0
	for line := range strings.Lines(file) {
		number++
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), begin); ok {
			open = block{name: name, from: at + len(line), line: number}
		} else if strings.TrimSpace(line) == end && open.name != "" {
			open.to = at
			found, open = append(found, open), block{}
		}
		at += len(line)
	}
	return found
}

func find(file, name string) block {
	all := blocks(file)
	if i := slices.IndexFunc(all, func(b block) bool { return b.name == name }); i >= 0 {
		return all[i]
	}
	return block{}
}

// Block returns the text of a block with plain line ends, or "".
func Block(file, name string) string {
	b := find(file, name)
	return strings.ReplaceAll(file[b.from:b.to], "\r\n", "\n")
}

// Line returns the number of the line that begins a block, or 0.
func Line(file, name string) int { return find(file, name).line }

// Update gives file the blocks of fresh. It returns "" for a file without
// marks, which is someone else's.
func Update(file, fresh string) (string, error) {
	if !strings.Contains(file, begin) {
		return "", nil
	}
	for _, from := range blocks(fresh) {
		to, content := find(file, from.name), fresh[from.from:from.to]
		if to.name == "" {
			return "", fmt.Errorf("it has lost the line %q, or the %q after it", begin+from.name, end)
		}
		if strings.HasSuffix(file[:to.from], "\r\n") {
			content = strings.ReplaceAll(content, "\n", "\r\n")
		}
		file = file[:to.from] + content + file[to.to:]
	}
	return file, nil
}
