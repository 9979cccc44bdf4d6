package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

func (s *session) useCommand() *cobra.Command {
	return s.acting(&cobra.Command{
		Use:     "use WORKSPACE",
		Short:   "Make a workspace the namespace of the current context",
		Example: "  kubectl tenantry use acme-web",
		Args:    arguments(1, 1), ValidArgsFunction: completeFirst(s.completeNames("workspaces")),
	}, func(ctx context.Context, args []string) (object, error) {
		workspace, err := s.workspaces.Get(ctx, args[0], metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		s.warnUnlessReady("workspace", workspace.Name, workspace.Status.CommonStatus)
		return workspace, s.switchNamespace(workspace.Name)
	})
}

func (s *session) switchNamespace(namespace string) error {
	files := s.flags.ToRawKubeConfigLoader().ConfigAccess()
	config, err := files.GetStartingConfig()
	if err != nil {
		return err
	}
	name := cmp.Or(*s.flags.Context, config.CurrentContext)
	if config.Contexts[name] == nil {
		return errors.New("the kubeconfig has no current context to change; choose one with kubectl config use-context")
	}
	config.Contexts[name].Namespace = namespace
	if err := clientcmd.ModifyConfig(files, *config, true); err != nil {
		return fmt.Errorf("saving the kubeconfig: %w", err)
	}
	s.err.printf("Context %q now uses namespace %q.", name, namespace)
	return nil
}
