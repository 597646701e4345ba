package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/internal/workflow"
)

// The linker sets these in a release build: the version, OWNER/REPO@SHA, and the
// address of the release's binary for linux/amd64.
var release, releaseSource, releaseURL string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return release
}

// workflowSource is where workflows get Sluice: what --from says, or else where
// this release came from, or else unknown.
func workflowSource(from, kind string) (workflow.Source, error) {
	if from != "" {
		source, err := workflow.ParseSource(from, kind)
		source.Named = true
		return source, err
	}
	if releaseSource == "" {
		return workflow.Source{}, nil
	}
	source, err := workflow.ParseSource(releaseSource, kind)
	// A binary knows no checksum but its own, so on other systems the action builds the commit.
	if err != nil || releaseURL == "" || runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return source, err
	}
	self, err := os.ReadFile("/proc/self/exe")
	source.URL, source.SHA256 = releaseURL, fmt.Sprintf("%x", sha256.Sum256(self))
	return source, err
}

func newVersionCmd(env *env) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(env.stdout, "sluice", version()) },
	}
}
