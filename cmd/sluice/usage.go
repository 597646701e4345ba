package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// withUsage words a wrong number of arguments as what the command takes.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check == nil || check(cmd, args) == nil {
			return nil
		}
		_, takes, ok := strings.Cut(cmd.Use, " ")
		if !ok {
			takes = "no arguments"
		}
		return fmt.Errorf("%s takes %s, and was given %d\nhint: see `%s --help`", cmd.Name(), takes, len(args), cmd.CommandPath())
	}
}

// refuseUnknownTopics mends cobra's own commands, which answer a word that they do not know with their help and exit 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error {
				return errors.New("completion takes a shell\nhint: name bash, fish, powershell or zsh")
			}
		}
	}
}
