package uninstall

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
)

// NewCommand returns the uninstall subcommand.
func NewCommand() *cobra.Command {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Tenantry's webhooks, admission policies and finalizers after its manifests were deleted",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster (set --kubeconfig): %w", err)
			}
			config.QPS = -1
			client, err := metadata.NewForConfig(config)
			if err != nil {
				return err
			}
			if err := Finish(command.Context(), client, command.OutOrStdout()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), "Nothing of Tenantry is left to block the cluster.")
			return err
		},
	}
	command.Flags().StringVar(&rules.ExplicitPath, "kubeconfig", "", "Kubeconfig of the cluster. Empty means kubectl's, or else the pod's ServiceAccount.")
	command.Flags().StringVar(&overrides.CurrentContext, "context", "", "Context in the kubeconfig. Empty means the current one.")
	return command
}
