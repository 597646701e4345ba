package sandbox

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ownBin holds the running binary, as "sluice".
const ownBin = "/run/sluice/bin"

// A view is what programs see of the host's files, each at its usual path.
type view struct {
	// Shown maps paths without links to whether all below them is visible. The longest match decides.
	Shown map[string]bool
	// Links are the symbolic links that lead to what is shown.
	Links map[string]string
	// Path is the programs' PATH.
	Path string
	// Self is the running binary.
	Self string
}

// systemPaths are the system's programs, and the parts of /etc that they need.
// The rest of /etc is where credentials for registries, proxies and mail live.
func systemPaths() []string {
	return strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /nix/store
		/etc/alternatives /etc/ld.so.cache /etc/ld-musl-*.path /etc/localtime /etc/os-release /etc/debian_version
		/etc/services /etc/protocols /etc/mime.types /etc/fonts /etc/java /etc/java-* /etc/php /etc/R /etc/ImageMagick-*
		/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates/extracted /etc/crypto-policies
		/etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf`)
}

func newView(options Options) (view, error) {
	self, err := os.Executable()
	if err != nil {
		return view{}, err
	}
	v := view{Shown: map[string]bool{}, Links: map[string]string{}, Self: self}
	for _, dir := range options.Hidden {
		if abs, err := filepath.Abs(dir); dir != "" && err == nil {
			if real, _ := resolve(abs); real != "" {
				v.Shown[real] = false
			}
		}
	}
	for _, pattern := range systemPaths() {
		matches, _ := filepath.Glob(pattern)
		for _, match := range matches {
			v.show(match)
		}
	}
	for _, tool := range options.ToolPaths {
		// One that is absent may be meant for another machine.
		if real, _ := resolve(tool); !filepath.IsAbs(tool) || real != "" && !v.show(tool) {
			return view{}, fmt.Errorf("toolPaths cannot show %q to jobs\nhint: give the absolute path of the tool's own directory", tool)
		}
	}
	dirs := slices.DeleteFunc(filepath.SplitList(options.Path), func(dir string) bool { return !filepath.IsAbs(dir) || onWindows(dir) })
	for _, dir := range dirs {
		v.showToolchains(dir)
	}
	search := []string{ownBin}
	for _, dir := range append(dirs, "/usr/local/bin", "/usr/bin", "/bin") {
		real, _ := resolve(dir)
		shown, decided := v.decide(real)
		if ((shown || !decided) && v.show(dir) || v.hasLinksIn(real)) && !slices.Contains(search, dir) {
			search = append(search, dir)
		}
	}
	v.Path = strings.Join(search, ":")
	return v, nil
}

// hasLinksIn reports whether a directory that is not shown keeps its links to toolchains.
func (v view) hasLinksIn(dir string) bool {
	return slices.ContainsFunc(interpreters(), func(program string) bool { return v.Links[filepath.Join(dir, program)] != "" })
}

func interpreters() []string { return []string{"python", "python3", "node", "go", "java", "ruby"} }

// onWindows reports whether dir is one of the Windows directories that WSL adds to PATH.
func onWindows(dir string) bool {
	var stat unix.Statfs_t
	return strings.HasPrefix(dir, "/mnt/") && unix.Statfs(dir, &stat) == nil && stat.Type == unix.V9FS_MAGIC
}

// decide reports whether a path without links is visible, and whether any rule says so.
func (v view) decide(real string) (shown, decided bool) {
	for ; ; real = filepath.Dir(real) {
		if shown, ok := v.Shown[real]; ok {
			return shown, true
		}
		if real == filepath.Dir(real) {
			return false, false
		}
	}
}

// show makes path visible, unless it is itself hidden or holds far more than a tool.
func (v view) show(path string) bool {
	real, links := resolve(path)
	if shown, ok := v.Shown[real]; real == "" || ok && !shown || reserved(real) {
		return false
	}
	v.Shown[real] = true
	maps.Copy(v.Links, links)
	return true
}

func reserved(path string) bool {
	for _, dir := range []string{"/proc", "/sys", "/dev", "/run/sluice", workspaceDir} {
		if path == dir || strings.HasPrefix(path, dir+"/") {
			return true
		}
	}
	return slices.Contains([]string{"/", "/etc", "/home", "/root", "/run", "/tmp", "/var", "/var/tmp"}, path)
}

// A toolchain is known by files under its root, and needs only some parts of it.
type toolchain struct{ signs, parts string }

func toolchains() []toolchain {
	return []toolchain{
		{"pyvenv.cfg", "bin lib lib64 include pyvenv.cfg"},
		{"bin/python3* lib/python3*/os.py", "bin lib lib64 include ssl"},
		{"shims libexec/pyenv", "bin shims libexec plugins pyenv.d versions version"},
		{"bin/node include/node", "bin lib include"},
		{"bin/node lib/node_modules", "bin lib include"},
		{"bin/go pkg/tool", "bin pkg src lib go.env VERSION"},
		{"bin/java lib/modules", "bin lib conf release"},
		{"bin/ruby lib/ruby", "bin lib include"},
	}
}

// showToolchains shows the one that dir is part of, and those that its links lead to.
func (v view) showToolchains(dir string) {
	v.showToolchain(dir)
	for _, program := range interpreters() {
		program = filepath.Join(dir, program)
		if real, _ := resolve(program); real != "" && v.showToolchain(filepath.Dir(real)) {
			v.show(program)
		}
	}
}

func (v view) showToolchain(bin string) bool {
	real, _ := resolve(bin)
	root := filepath.Dir(real)
	// Beside a toolchain unpacked straight into a checkout or a home, lib is not the toolchain's alone.
	if shown, ok := v.Shown[root]; real == "" || ok && !shown {
		return false
	}
	if shown, _ := v.decide(root); shown {
		shown, _ = v.decide(real)
		return shown
	}
	for _, t := range toolchains() {
		if !hasAll(root, strings.Fields(t.signs)) {
			continue
		}
		for part := range strings.FieldsSeq(t.parts) {
			// A part that links elsewhere could bring anything along.
			if to, _ := resolve(filepath.Join(root, part)); strings.HasPrefix(to, root+"/") {
				v.show(filepath.Join(root, part))
			}
		}
		// A virtual environment made with copies has no link to its base.
		config, _ := os.ReadFile(filepath.Join(root, "pyvenv.cfg"))
		for line := range strings.Lines(string(config)) {
			base, ok := strings.CutPrefix(strings.TrimSpace(line), "home = ")
			if ok && !hasAll(filepath.Dir(base), []string{"pyvenv.cfg"}) && v.showToolchain(base) {
				v.show(base)
			}
		}
		return true
	}
	return false
}

func hasAll(root string, patterns []string) bool {
	quoted := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(root)
	return !slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := filepath.Glob(filepath.Join(quoted, pattern))
		return len(matches) == 0
	})
}

// resolve is filepath.EvalSymlinks that also returns the links on the way. The
// path is "" if it leads nowhere.
func resolve(path string) (string, map[string]string) {
	real, links := "/", map[string]string{}
	for rest, hops := strings.Split(path, "/"), 0; len(rest) > 0; {
		next := filepath.Join(real, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", nil
		}
		if info.Mode()&os.ModeSymlink == 0 {
			real = next
			continue
		}
		target, err := os.Readlink(next)
		if hops++; err != nil || hops > 40 {
			return "", nil
		}
		if links[next] = target; filepath.IsAbs(target) {
			real = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return real, links
}
