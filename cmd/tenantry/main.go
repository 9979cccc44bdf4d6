// Command tenantry is the Tenantry API server.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/logs"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json

	"github.com/tenantry/tenantry/pkg/app"
	"github.com/tenantry/tenantry/pkg/uninstall"
	"github.com/tenantry/tenantry/pkg/version"
)

// gcPercent trades a little CPU for memory: most of the heap is caches that stay.
const gcPercent = 60

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	logs.InitLogs()
	err := newCommand().ExecuteContext(genericapiserver.SetupSignalContext())
	logs.FlushLogs()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tenantry:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	options := app.NewOptions()
	command := &cobra.Command{
		Use:           "tenantry",
		Short:         "Serve tenants and workspaces as an aggregated Kubernetes API",
		Version:       version.String(),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return app.Run(command.Context(), options)
		},
	}
	options.AddFlags(command.Flags())
	command.AddCommand(newSnapshotCommand(), uninstall.NewCommand())
	command.AddCommand(app.Commands()...)
	return command
}
