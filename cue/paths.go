package cue

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// Protected reports whether a proposal must never touch the path: it lies where
// Sluice, git or a forge reads code, decisions, workflows or owners, on any file
// system, or it is not a plain path inside the repository. The files in a job's
// sources are the caller's to add.
func Protected(path string) bool {
	parts, ok := foldPath(path)
	if !ok {
		return true
	}
	switch parts[0] {
	case "policy", "grants", "answers", "jobs", "lib", "cue.mod",
		".github", ".gitea", ".forgejo", ".gitlab", ".gitlab-ci.yml",
		".circleci", ".drone.yml", ".woodpecker", ".woodpecker.yml", ".woodpecker.yaml":
		return true
	}
	return slices.ContainsFunc(parts, func(part string) bool {
		return part == ".git" || part == ".gitmodules" || part == ".gitattributes" || part == "codeowners"
	})
}

// Fold spells a path or a glob so that names which some file system takes for
// the same are equal. It returns what is no plain path as it is.
func Fold(path string) string {
	if parts, ok := foldPath(path); ok {
		return strings.Join(parts, "/")
	}
	return path
}

// foldPath returns the parts of a path as the most forgiving file system would
// read them, and false if some file system could read it as another place.
func foldPath(path string) ([]string, bool) {
	if !fs.ValidPath(path) || strings.ContainsFunc(path, unicode.IsControl) {
		return nil, false
	}
	path = strings.Map(func(r rune) rune {
		switch {
		case r == '\\':
			return '/'
		case r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(path))
	parts := strings.Split(path, "/")
	for i, part := range parts {
		part, _, stream := strings.Cut(part, ":")
		part = strings.TrimSpace(strings.TrimRight(part, ". "))
		if part == "" || isShortName(part) || i == 0 && stream && len(part) == 1 {
			return nil, false
		}
		parts[i] = part
	}
	return parts, true
}

// isShortName reports whether Windows could take the name for the alias of a
// longer one, as it takes GIT~1 for .git.
func isShortName(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	_, number, _ := strings.Cut(stem, "~")
	return len(stem) <= 8 && number != "" && strings.Trim(number, "0123456789") == ""
}

// isOutputName reports whether every file system keeps the name inside its
// directory, and in plain sight.
func isOutputName(name string) bool {
	parts, ok := foldPath(name)
	return ok && len(name) <= maxOutputName && !strings.ContainsAny(name, `\:`) &&
		!slices.ContainsFunc(parts, func(part string) bool { return part[0] == '.' })
}

// cleanGlob returns the glob without a leading "./", or why it is refused.
func cleanGlob(glob string) (string, error) {
	glob = strings.TrimPrefix(glob, "./")
	parts := strings.FieldsFunc(glob, func(r rune) bool { return strings.ContainsRune("/{},", r) })
	switch {
	case strings.Contains(glob, `\`):
		return "", errors.New("has a backslash")
	case strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "~/") || strings.Index(glob, ":/") == 1 || slices.Contains(parts, ".."):
		return "", errors.New("leads out of the repository")
	case strings.HasSuffix(glob, "/") || glob == ".":
		return "", errors.New("names a directory, not the files in it")
	case slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }):
		return "", errors.New("names git's own files")
	case !fs.ValidPath(glob) || strings.ContainsFunc(glob, unicode.IsControl) || !doublestar.ValidatePattern(glob):
		return "", errors.New("is malformed")
	case strings.Count(glob, "{") > maxGlobGroups || strings.Count(glob, "**") > maxGlobGroups:
		return "", errors.New("has too many { } groups or ** parts")
	}
	return glob, nil
}
