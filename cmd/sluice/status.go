package main

import "github.com/spf13/cobra"

func newStatusCmd(env *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what waits on a person, what ran and what is next",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			world, err := env.open(cmd.Context(), remoteOrWork)
			if err != nil {
				return err
			}
			status, board, err := world.Board(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(env, status)
			}
			env.printDoc(board)
			return nil
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}
