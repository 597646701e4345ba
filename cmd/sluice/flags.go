package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-ci/sluice/cue"
)

func jsonFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print one JSON object")
}

// A duration is a flag that takes a positive duration as manifests write it.
type duration time.Duration

func (d *duration) Set(s string) error {
	parsed, err := cue.ParseDuration(s)
	if err == nil && parsed < time.Second {
		err = errors.New("it must be a second or more")
	}
	*d = duration(parsed)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return cue.FormatDuration(time.Duration(*d))
}

func (*duration) Type() string { return "duration" }
