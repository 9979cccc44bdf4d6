package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	tenancyclient "github.com/tenantry/tenantry/pkg/generated/clientset/versioned/typed/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/provision"
)

const (
	fieldManager = "kubectl-tenantry"
	// parallelRequests stays inside one user's share of the cluster's default flow control queues.
	parallelRequests = 32
)

// session is what the commands share. Its clients exist once connect has run.
type session struct {
	flags    *genericclioptions.ConfigFlags
	in       io.Reader
	out, err *console

	config     *rest.Config
	kube       kubernetes.Interface
	tenants    tenancyclient.TenantInterface
	workspaces tenancyclient.WorkspaceInterface
	tenancy    tenancyclient.TenancyV1alpha1Interface
}

func newSession(streams genericiooptions.IOStreams) *session {
	s := &session{in: streams.In, out: newConsole(streams.Out), err: newConsole(streams.ErrOut)}
	s.flags = genericclioptions.NewConfigFlags(true).WithWrapConfigFn(func(config *rest.Config) *rest.Config {
		config.QPS, config.WarningHandlerWithContext = -1, s.err
		return config
	})
	return s
}

func (s *session) connect() (err error) {
	if s.config, err = s.flags.ToRESTConfig(); err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(s.config)
	if err != nil {
		return err
	}
	if s.kube, err = kubernetes.NewForConfigAndClient(s.config, client); err != nil {
		return err
	}
	if s.tenancy, err = tenancyclient.NewForConfigAndClient(s.config, client); err != nil {
		return err
	}
	s.tenants, s.workspaces = s.tenancy.Tenants(), s.tenancy.Workspaces()
	return nil
}

// connected makes a command's body of a function that needs the cluster.
func (s *session) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
}

// together runs every function at once, and returns the first error in their order.
func together(calls ...func() error) error {
	_, errs := fanOut(calls, func(call func() error) (struct{}, error) { return struct{}{}, call() })
	return firstError(errs)
}

func firstError(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// fanOut calls do for every item, several at a time. Results and errors are in the items' order.
func fanOut[Item, Result any](items []Item, do func(Item) (Result, error)) ([]Result, []error) {
	results, errs := make([]Result, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait()
	return results, errs
}

func (s *session) caller(ctx context.Context) (access.Caller, error) {
	review, err := s.kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return access.Caller{}, fmt.Errorf("asking the cluster who you are: %w", err)
	}
	return access.NewCaller(&user.DefaultInfo{Name: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}), nil
}

func withField(field, value string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(field, value).String()}
}

// workspacesOf returns the tenant's workspaces that the caller sees, by name.
func (s *session) workspacesOf(ctx context.Context, tenant string) ([]v1alpha1.Workspace, error) {
	list, err := s.workspaces.List(ctx, withField("spec.tenant", tenant))
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (s *session) tenantWithWorkspaces(ctx context.Context, name string) (tenant *v1alpha1.Tenant, workspaces []v1alpha1.Workspace, err error) {
	err = together(
		func() (err error) { tenant, err = s.tenants.Get(ctx, name, metav1.GetOptions{}); return err },
		func() (err error) { workspaces, err = s.workspacesOf(ctx, name); return err },
	)
	return tenant, workspaces, err
}

// namespacesOf leaves out the workspaces that hold no namespace: one of that name would be someone else's.
func namespacesOf(workspaces []v1alpha1.Workspace) []string {
	var names []string
	for i := range workspaces {
		if workspace := &workspaces[i]; workspace.Status.NamespaceUID != "" && ready(workspace.Status.CommonStatus).Reason != provision.ReasonNamespaceConflict {
			names = append(names, workspace.Name)
		}
	}
	return names
}

// chooseTenant falls back on the tenant of the context's namespace, and then on the caller's only tenant.
func (s *session) chooseTenant(ctx context.Context, given ...string) (string, error) {
	if len(given) > 0 && given[0] != "" {
		return given[0], nil
	}
	if namespace, _, err := s.flags.ToRawKubeConfigLoader().Namespace(); err == nil && namespace != metav1.NamespaceDefault {
		if workspace, err := s.workspaces.Get(ctx, namespace, metav1.GetOptions{}); err == nil {
			return workspace.Spec.Tenant, nil
		}
	}
	tenants, err := s.tenants.List(ctx, metav1.ListOptions{Limit: 2})
	switch {
	case err != nil:
		return "", err
	case len(tenants.Items) != 1:
		return "", errors.New(`name a tenant; "kubectl tenantry tree" shows yours`)
	}
	return tenants.Items[0].Name, nil
}

func ready(common v1alpha1.CommonStatus) metav1.Condition {
	if condition := meta.FindStatusCondition(common.Conditions, v1alpha1.ConditionReady); condition != nil {
		return *condition
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: "Pending", Message: "Tenantry has not reported on it yet"}
}

type patcher[T metav1.Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// mergePatch sends a patch, which unlike an update keeps the fields that this build does not know.
func mergePatch[T metav1.Object, Patch any](ctx context.Context, client patcher[T], name string, patch Patch) (patched T, err error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return patched, err
	}
	return client.Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
}

// specPatch changes spec. With a UID or a resourceVersion, it holds for only that object or version.
type specPatch[Spec any] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

// completeFirst completes a command's first argument.
func completeFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

// completeNames completes the names of the objects that the caller sees of one of Tenantry's resources.
func (s *session) completeNames(resource string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if s.connect() != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		var list metav1.PartialObjectMetadataList
		if decode(s.tenancy.RESTClient().Get().Resource(resource).Do(cmd.Context()), &list) != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		var names []string
		for i := range list.Items {
			if name := list.Items[i].Name; strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// decode reads a JSON answer into any type, registered in a scheme or not.
func decode[T any](result rest.Result, into *T) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return utiljson.Unmarshal(body, into)
}

func (s *session) tenantFlag(cmd *cobra.Command, target *string, name, usage string) {
	cmd.Flags().StringVar(target, name, "", usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, s.completeNames("tenants")))
}
