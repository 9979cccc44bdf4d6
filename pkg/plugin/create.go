package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// createFlags are what both creates take.
type createFlags struct {
	output output
	dryRun choice
}

func (f *createFlags) addTo(cmd *cobra.Command) {
	f.output.addFlag(cmd)
	f.dryRun.addTo(cmd, "dry-run", "", "create nothing: client only prints the object, and server also has it checked", "none", "client", "server")
}

func (f *createFlags) options() metav1.CreateOptions {
	options := metav1.CreateOptions{FieldManager: fieldManager}
	if f.dryRun.value == "server" {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

func (f *createFlags) pretends() bool {
	return f.dryRun.value == "client" || f.dryRun.value == "server"
}

func (s *session) printCreated(flags *createFlags, kind string, created object) error {
	switch {
	case flags.output.structured():
		return encodeObject(s.out, &flags.output, created)
	case flags.pretends():
		s.out.printf("%s %q created (%s dry run)", kind, created.GetName(), flags.dryRun.value)
	default:
		s.out.printf("%s %q created", kind, created.GetName())
	}
	return nil
}

// printDraft prints an object that the server has not seen, and so has no status.
func printDraft[Spec any](s *session, flags *createFlags, kind string, obj object, spec Spec) error {
	if !flags.output.structured() {
		return s.printCreated(flags, strings.ToLower(kind), obj)
	}
	return encode(s.out, &flags.output, manifestOf(kind, obj.GetName(), spec))
}

func (s *session) createTenantCommand() *cobra.Command {
	var (
		flags         createFlags
		owners        subjectFlags
		tenant        v1alpha1.Tenant
		quota         []string
		maxWorkspaces int32
		podSecurity   choice
	)
	cmd := &cobra.Command{
		Use:   "tenant NAME",
		Short: "Create a tenant",
		Long:  "Create a tenant. This is for platform admins.",
		Example: `  kubectl tenantry create tenant acme --owner alice@example.com --quota pods=50,requests.cpu=20
  kubectl tenantry create tenant acme --owner-group acme-leads --dry-run=client -o yaml`,
		Args: arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			subjects, err := owners.parse()
			if err != nil {
				return err
			}
			spec := &tenant.Spec
			tenant.Name, spec.Policy.PodSecurity = args[0], v1alpha1.PodSecurityLevel(podSecurity.value)
			for _, subject := range subjects {
				spec.Members = append(spec.Members, subject.As(v1alpha1.RoleOwner))
			}
			if cmd.Flags().Changed("max-workspaces") {
				spec.MaxWorkspaces = &maxWorkspaces
			}
			if spec.Quotas, err = parseQuota(quota); err != nil {
				return err
			}
			return s.createTenant(cmd.Context(), &tenant, &flags)
		},
	}
	flags.addTo(cmd)
	owners.addTo(cmd, "owner", "that owns the tenant")
	cmd.Flags().StringVar(&tenant.Spec.DisplayName, "display-name", "", "a name for people to read")
	cmd.Flags().BoolVar(&tenant.Spec.DefaultWorkspace, "default-workspace", false, "also create a workspace that is named like the tenant")
	cmd.Flags().Int32Var(&maxWorkspaces, "max-workspaces", 0, "limit the number of workspaces (default 100)")
	cmd.Flags().StringSliceVar(&quota, "quota", nil, "totals over all workspaces, as `resource=amount`,...")
	podSecurity.addTo(cmd, "pod-security", "", "the Pod Security level (default baseline)", "restricted", "baseline", "privileged")
	return cmd
}

func parseQuota(entries []string) ([]v1alpha1.TenantQuota, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	hard := v1alpha1.Amounts{}
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		amount, err := v1alpha1.ParseAmount(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--quota %q must be a resource and an amount, such as pods=50 or requests.memory=8Gi", entry)
		}
		resourceName := corev1.ResourceName(strings.TrimSpace(name))
		if _, repeated := hard[resourceName]; repeated {
			return nil, fmt.Errorf("--quota names %q twice", resourceName)
		}
		hard[resourceName] = amount
	}
	return []v1alpha1.TenantQuota{{Name: "default", Hard: hard}}, nil
}

func (s *session) createTenant(ctx context.Context, tenant *v1alpha1.Tenant, flags *createFlags) error {
	if flags.dryRun.value == "client" {
		defaulted := tenant.DeepCopy()
		v1alpha1.SetObjectDefaults_Tenant(defaulted)
		if errs := validation.Tenant(defaulted); len(errs) > 0 {
			return errs.ToAggregate()
		}
		return printDraft(s, flags, "Tenant", tenant, tenant.Spec)
	}
	if err := s.connect(); err != nil {
		return err
	}
	created, err := s.tenants.Create(ctx, tenant, flags.options())
	if err != nil {
		return err
	}
	if len(tenant.Spec.Members) == 0 {
		s.err.warn(fmt.Sprintf("the tenant has no owner; add one with: kubectl tenantry member add %s USER --role owner", tenant.Name))
	}
	return s.printCreated(flags, "tenant", created)
}

func (s *session) createWorkspaceCommand() *cobra.Command {
	var (
		flags                 createFlags
		workspace             v1alpha1.Workspace
		templates, parameters []string
		expires               string
		use                   bool
		timeout               time.Duration
	)
	cmd := &cobra.Command{
		Use: "workspace NAME", Aliases: []string{"ws"},
		Short: "Create a workspace",
		Long:  "Create a workspace, and wait until its namespace is ready. This is for a tenant's owners and creators.",
		Example: `  kubectl tenantry create workspace acme-web --use
  kubectl tenantry create workspace acme-pr-42 --expires 3d --template web --set web.domain=pr-42`,
		Args: arguments(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			workspace.Name = args[0]
			if workspace.Spec.Expires, err = parseExpiry(expires, time.Now()); err != nil {
				return err
			}
			if workspace.Spec.Templates, err = parseTemplates(templates, parameters); err != nil {
				return err
			}
			if use && flags.pretends() {
				return errors.New("--use cannot go with --dry-run, which creates nothing to use")
			}
			if err := s.createWorkspace(cmd.Context(), &workspace, &flags, timeout); err != nil || !use {
				return err
			}
			return s.switchNamespace(workspace.Name)
		},
	}
	flags.addTo(cmd)
	timeoutFlag(cmd, &timeout)
	s.tenantFlag(cmd, &workspace.Spec.Tenant, "tenant", "the workspace's tenant (default: the one whose name prefixes NAME)")
	cmd.Flags().StringSliceVar(&templates, "template", nil, "use these WorkspaceTemplates")
	cmd.Flags().StringArrayVar(&parameters, "set", nil, "set a template's parameter, as `template.parameter=value`; may be repeated")
	cmd.Flags().StringVar(&expires, "expires", "", "delete the workspace after a span such as 8h or 30d, or at an RFC 3339 time")
	cmd.Flags().BoolVar(&use, "use", false, "make it the namespace of the current context")
	return cmd
}

func parseTemplates(templates, parameters []string) ([]v1alpha1.TemplateReference, error) {
	var references []v1alpha1.TemplateReference
	values := map[string]map[string]string{}
	for _, name := range templates {
		values[name] = map[string]string{}
		references = append(references, v1alpha1.TemplateReference{Name: name, Parameters: values[name]})
	}
	for _, parameter := range parameters {
		qualified, value, hasValue := strings.Cut(parameter, "=")
		template, name, hasName := strings.Cut(qualified, ".")
		if !hasValue || !hasName || values[template] == nil {
			return nil, fmt.Errorf("--set %q must be TEMPLATE.PARAMETER=VALUE, for a template that --template names", parameter)
		}
		values[template][name] = value
	}
	return references, nil
}

func (s *session) createWorkspace(ctx context.Context, workspace *v1alpha1.Workspace, flags *createFlags, timeout time.Duration) error {
	if flags.dryRun.value == "client" {
		defaulted := workspace.DeepCopy()
		defaulted.Spec.DeletionPolicy = v1alpha1.DeletionDelete
		if errs := validation.Workspace(defaulted, nil, ""); len(errs) > 0 {
			return errs.ToAggregate()
		}
		return printDraft(s, flags, "Workspace", workspace, workspace.Spec)
	}
	if err := s.connect(); err != nil {
		return err
	}
	// The server would let a platform admin's workspace wait for a tenant whose name is only mistyped.
	if tenant := workspace.Spec.Tenant; tenant != "" {
		if _, err := s.tenants.Get(ctx, tenant, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	created, err := s.workspaces.Create(ctx, workspace, flags.options())
	if err == nil && !flags.pretends() {
		created, err = s.awaitReady(ctx, created, timeout)
	}
	if err != nil {
		return err
	}
	return s.printCreated(flags, "workspace", created)
}
