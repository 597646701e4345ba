package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/gcfg"
)

// config is git's settings in the order read, so the last of a key holds.
type config []setting

type setting struct{ section, subsection, key, value string }

func (c config) lookup(name string) (string, bool) {
	section, key, _ := strings.Cut(name, ".")
	subsection := ""
	if i := strings.LastIndex(key, "."); i >= 0 {
		subsection, key = key[:i], key[i+1:]
	}
	for _, s := range slices.Backward(c) {
		if strings.EqualFold(s.section, section) && s.subsection == subsection && strings.EqualFold(s.key, key) {
			return s.value, true
		}
	}
	return "", false
}

func (c config) get(name string) string {
	value, _ := c.lookup(name)
	return value
}

func (c config) enabled(name string, unset bool) bool {
	value, ok := c.lookup(name)
	if !ok {
		return unset
	}
	return !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(value))
}

// read adds a file, and those that it includes for the repository at gitDir.
func (c *config) read(file, gitDir string, depth int) error {
	const maxIncludes = 10 // as in git
	data, err := readOptional(file)
	if err != nil || depth > maxIncludes {
		return err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	err = gcfg.ReadWithCallback(bytes.NewReader(data), func(section, subsection, key, value string, bare bool) error {
		if bare {
			value = "true"
		}
		s := setting{strings.ToLower(section), subsection, strings.ToLower(key), value}
		*c = append(*c, s)
		if s.key == "path" && (s.section == "include" || s.section == "includeif" && inGitDir(subsection, gitDir)) {
			return c.read(relativeTo(filepath.Dir(file), expandHome(value)), gitDir, depth+1)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	return nil
}

// inGitDir judges an includeIf condition. Only gitdir conditions can hold.
func inGitDir(condition, gitDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if pattern = expandHome(pattern); !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	if kind == "gitdir/i" {
		kind, pattern, gitDir = "gitdir", strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	return kind == "gitdir" && doublestar.MatchUnvalidated(filepath.ToSlash(pattern), filepath.ToSlash(gitDir))
}

// rewrite applies the longest url.<base>.insteadOf that fits.
func (c config) rewrite(url string) string {
	var best setting
	for _, s := range c {
		if s.section == "url" && s.key == "insteadof" && strings.HasPrefix(url, s.value) && len(s.value) > len(best.value) {
			best = s
		}
	}
	return best.subsection + url[len(best.value):]
}

func globalConfigFiles() []string {
	if file, ok := os.LookupEnv("GIT_CONFIG_GLOBAL"); ok {
		return []string{file}
	}
	return []string{userFile("config"), expandHome("~/.gitconfig")}
}

func userFile(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandHome("~/.config")), "git", name)
}

func expandHome(file string) string {
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return file
}

func relativeTo(dir, file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(dir, file)
}

// readOptional returns nil where no file has that name.
func readOptional(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return data, err
}
