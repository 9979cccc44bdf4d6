package plugin

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

func (s *session) cordonCommand() *cobra.Command {
	var cordon v1alpha1.Cordon
	cmd := s.cordonChange(&cordon, "cordoned")
	cmd.Use, cmd.Short = "cordon TENANT [--reason TEXT]", "Freeze a tenant"
	cmd.Long = `Freeze a tenant: it gets no new workspaces, and its people cannot write in its namespaces.
What is running carries on. This is for platform admins.`
	cmd.Example = `  kubectl tenantry cordon acme --reason "unpaid invoice"`
	cmd.Flags().StringVar(&cordon.Reason, "reason", "", "why; each refusal quotes it")
	return cmd
}

func (s *session) uncordonCommand() *cobra.Command {
	cmd := s.cordonChange(nil, "uncordoned")
	cmd.Use, cmd.Short, cmd.Example = "uncordon TENANT", "Thaw a tenant", "  kubectl tenantry uncordon acme"
	return cmd
}

func (s *session) cordonChange(cordon *v1alpha1.Cordon, outcome string) *cobra.Command {
	var timeout time.Duration
	cmd := s.acting(&cobra.Command{
		Args: arguments(1, 1), ValidArgsFunction: completeFirst(s.completeNames("tenants")),
	}, func(ctx context.Context, args []string) (object, error) {
		tenant, err := mergePatch(ctx, s.tenants, args[0], specPatch[map[string]*v1alpha1.Cordon]{Spec: map[string]*v1alpha1.Cordon{"cordon": cordon}})
		if err == nil {
			err = s.awaitRollout(ctx, tenant, timeout)
		}
		if err == nil {
			s.out.printf("tenant %q %s", tenant.Name, outcome)
		}
		return tenant, err
	})
	timeoutFlag(cmd, &timeout)
	return cmd
}
