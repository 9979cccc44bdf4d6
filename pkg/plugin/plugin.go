// Package plugin is kubectl tenantry. It acts with the caller's own rights, through the public API only.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/tenantry/tenantry/pkg/version"
)

// exitLooser tells an import that would loosen a rule from one that failed.
const exitLooser = 2

// NewCommand returns the plugin's root command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	s := newSession(streams)
	root := &cobra.Command{
		Use:   "kubectl-tenantry",
		Short: "Work with Tenantry's tenants and workspaces",
		Long: `This kubectl plugin makes the common work with Tenantry short. Plain kubectl can do all of it too.

Each command acts with your own rights, and takes kubectl's flags, such as --context and --as. An optional TENANT
defaults to the tenant of the context's namespace, or to your only one; only tree shows them all instead. Colour
is used only on a terminal, and not if NO_COLOR is set. Control characters in other people's text are shown escaped.

To install it, put kubectl-tenantry on your PATH. A link beside it adds it to kubectl's own shell completion.`,
		Example:       `  ln -s kubectl-tenantry "$(dirname "$(command -v kubectl-tenantry)")/kubectl_complete-tenantry"`,
		Version:       version.String(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tenantry"},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	// kubectl does the shell's part, and asks kubectl_complete-tenantry for the words.
	root.CompletionOptions.HiddenDefaultCmd = true
	s.flags.AddFlags(root.PersistentFlags())
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		`It also takes kubectl's flags, such as --context and --as; "kubectl tenantry --help" lists them.`, 1))
	root.AddCommand(
		group("create", "Create a tenant or a workspace", s.createTenantCommand(), s.createWorkspaceCommand()),
		s.useCommand(), s.treeCommand(), s.quotaCommand(),
		group("member", "Add or remove members", s.memberAddCommand(), s.memberRemoveCommand()),
		s.accessCommand(), s.getCommand(), s.adoptCommand(), s.moveCommand(),
		group("delete", "Delete a tenant", s.deleteTenantCommand()),
		s.cordonCommand(), s.uncordonCommand(), s.doctorCommand(),
		group("import", "Translate another system's tenants", s.importCapsuleCommand()),
	)
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	// Without a function to run, cobra would answer a mistyped subcommand with help and success.
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// arguments accepts from least to most arguments, where a negative most is any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("wrong number of arguments; use: %s", cmd.UseLine())
		}
		return nil
	}
}

// Run runs a command line, whose first word is the program's name, and returns the exit code.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	args := commandLine[1:]
	if strings.HasPrefix(filepath.Base(commandLine[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := NewCommand(streams)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	stderr := newConsole(streams.ErrOut)
	for line := range strings.Lines("error: " + err.Error()) {
		stderr.printf("%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
	switch {
	case errors.Is(err, errLooser):
		return exitLooser
	case apierrors.IsServiceUnavailable(err), strings.Contains(err.Error(), "the server could not find the requested resource"):
		stderr.printf(`Tenantry may be down or not installed; "kubectl tenantry doctor" says which.`)
	}
	return 1
}
