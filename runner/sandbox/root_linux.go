package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// newRoot is where the root is put together: a directory that every host has and no view needs.
	newRoot   = "/sys"
	hostname  = "sluice"
	sharedDir = "shm"
)

// enterRoot builds the read-only root that all jobs share, and leaves the host's behind.
func enterRoot(v view) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("tmpfs", newRoot, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	if err := errors.Join(furnish(), placeSelf(v.Self)); err != nil {
		return err
	}
	// A parent sorts before its children, so each rule overrides the one above it.
	for _, path := range slices.Sorted(maps.Keys(v.Shown)) {
		var err error
		switch above, _ := v.decide(filepath.Dir(path)); {
		case v.Shown[path] && !above:
			err = expose(path, newRoot+path)
		case !v.Shown[path] && above:
			err = cover(newRoot + path)
		}
		if err != nil {
			return fmt.Errorf("preparing %s: %w", path, err)
		}
	}
	links := map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/shm": filepath.Join(workspaceDir, sharedDir), "/var/tmp": "/tmp",
	}
	maps.Copy(links, v.Links)
	for path, target := range links {
		if shown, _ := v.decide(path); shown {
			continue
		}
		err := errors.Join(os.MkdirAll(filepath.Dir(newRoot+path), 0o755), os.Symlink(target, newRoot+path))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := restrict(newRoot, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID); err != nil {
		return err
	}
	// Each job covers this with its own, which the kernel allows only where one is in view.
	if err := mount("proc", newRoot+"/proc", "proc", procFlags, ""); err != nil {
		return err
	}
	if err := unix.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// furnish adds what is ours and not the host's.
func furnish() error {
	var errs []error
	for _, dir := range []string{"/etc", "/dev", "/proc", "/tmp", workspaceDir, ownBin} {
		errs = append(errs, os.MkdirAll(newRoot+dir, 0o755))
	}
	for name, content := range map[string]string{
		"passwd":        fmt.Sprintf("job:x:%[1]d:%[1]d::%[2]s/%[3]s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", jobID, workspaceDir, homeDir),
		"group":         fmt.Sprintf("job:x:%d:\nnogroup:x:65534:\n", jobID),
		"hosts":         "127.0.0.1 localhost " + hostname + "\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"resolv.conf":   "nameserver " + nameServer + "\n",
	} {
		errs = append(errs, os.WriteFile(newRoot+"/etc/"+name, []byte(content), 0o644))
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		errs = append(errs, bindFile(device, newRoot+device))
	}
	return errors.Join(errs...)
}

func placeSelf(self string) error {
	const target = newRoot + ownBin + "/sluice"
	info, err := os.Stat(self)
	running, _ := os.Stat("/proc/self/exe")
	if err == nil && os.SameFile(info, running) && info.Mode()&0o005 == 0o005 {
		return bindFile(self, target)
	}
	// The file was replaced, or is only for its owner.
	return copyFile("/proc/self/exe", target, 0o755)
}

// expose shows a file or a directory of the host at target.
func expose(source, target string) error {
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrPermission) {
		return nil // one closed directory on PATH need not stop every job
	} else if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	switch {
	case info.IsDir():
		return exposeDir(source, target)
	case !info.Mode().IsRegular():
		return errors.New("it is neither a file nor a directory")
	case info.Size() < 1<<20 && info.Mode()&0o004 != 0:
		// Every mount adds to the cost of every job.
		return copyFile(source, target, info.Mode().Perm())
	}
	return bindFile(source, target)
}

// exposeDir prefers an overlay: a read-only bind mount would still let a job
// connect to a socket in it, or write to a named pipe.
func exposeDir(source, target string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if overlay(source, target) == nil {
		return nil
	}
	// The kernel refuses an overlay of a directory that has mounts below it.
	if err := mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return errors.Join(restrict(target, unix.MOUNT_ATTR_NODEV), seal(source, target))
}

func overlay(source, target string) error {
	// A descriptor's name needs no escaping. The second layer is an empty one that overlayfs insists on.
	fd, err := unix.Open(source, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return mount("overlay", target, "overlay", unix.MS_NODEV, "lowerdir="+fdPath(fd)+":"+newRoot+workspaceDir)
}

// seal puts overlays on what it can of a bound directory, and covers the sockets and pipes in the rest.
func seal(source, target string) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		return cover(target)
	}
	for _, entry := range entries {
		from, to := filepath.Join(source, entry.Name()), filepath.Join(target, entry.Name())
		if entry.IsDir() && overlay(from, to) != nil {
			err = seal(from, to)
		} else if !entry.IsDir() && entry.Type() != fs.ModeSymlink && !isRegular(from) {
			err = cover(to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isRegular looks at the file itself, since a listing does not show what is mounted on an entry.
func isRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// cover puts something empty over path.
func cover(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return nil // a job can reach no more than the helper
	case err != nil:
		return err
	case info.IsDir():
		return mount("tmpfs", path, "tmpfs", 0, "mode=755")
	}
	return mount(os.DevNull, path, "", unix.MS_BIND, "")
}

func bindFile(source, target string) error {
	if err := os.WriteFile(target, nil, 0o644); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND, "")
}

func copyFile(source, target string, mode fs.FileMode) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(target, data, mode)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}

func restrict(tree string, attributes uint64) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, tree, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes}); err != nil {
		return fmt.Errorf("restricting mounts: %w", err)
	}
	return nil
}

func fdPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }
