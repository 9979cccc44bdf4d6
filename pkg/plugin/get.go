package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/status"
)

type getOptions struct {
	tenant, selector, fieldSelector string
	output                          output
}

func (s *session) getCommand() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get KIND[,KIND...] [--tenant TENANT]",
		Short: "List objects over a tenant's workspaces",
		Long: `List what "kubectl get KIND -A" would show, over those of a tenant's workspaces that you can see.
A workspace where you may not list the kind is named in a warning.`,
		Example: `  kubectl tenantry get pods --tenant acme
  kubectl tenantry get deploy,svc --tenant acme -l app=shop -o wide`,
		Args: arguments(1, 1), ValidArgsFunction: completeFirst(s.completeKinds),
		RunE: s.connected(func(ctx context.Context, args []string) error { return s.get(ctx, args[0], &o) }),
	}
	s.tenantFlag(cmd, &o.tenant, "tenant", "the tenant (default: that of the context's namespace, or your only one)")
	cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "only objects with these labels")
	cmd.Flags().StringVar(&o.fieldSelector, "field-selector", "", "only objects with these fields")
	o.output.addFlag(cmd, "wide")
	return cmd
}

func (s *session) completeKinds(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	discovery, err := s.flags.ToDiscoveryClient()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	// An error is about some groups only.
	groups, _ := discovery.ServerPreferredNamespacedResources()
	var kinds []string
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if strings.HasPrefix(resource.Name, prefix) && slices.Contains(resource.Verbs, "list") {
				kinds = append(kinds, resource.Name)
			}
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds), cobra.ShellCompDirectiveNoFileComp
}

// resolve finds namespaced kinds by the words that kubectl takes for them, categories such as "all" included.
func (s *session) resolve(words string) ([]*meta.RESTMapping, error) {
	mapper, err := s.flags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	var mappings []*meta.RESTMapping
	for _, word := range strings.Split(resource.NewBuilder(s.flags).ReplaceAliases(words), ",") {
		versioned, unversioned := schema.ParseResourceArg(strings.ToLower(word))
		kind, err := mapper.KindFor(unversioned.WithVersion(""))
		if err != nil && versioned != nil {
			kind, err = mapper.KindFor(*versioned)
		}
		if meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("the cluster has no resource type %q", word)
		} else if err != nil {
			return nil, err
		}
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return nil, err
		}
		if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			return nil, fmt.Errorf("%s are not in namespaces; use kubectl get %s", mapping.Resource.Resource, word)
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

// at addresses any resource. The namespace may be empty.
func (s *session) at(verb string, resource schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = path.Join("/api", resource.Version)
	}
	return s.kube.CoreV1().RESTClient().Verb(verb).AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").
		Resource(resource.Resource).SetHeader("Accept", "application/json")
}

// page is what a namespace holds of a kind, as a list or as a table.
type page struct {
	namespace         string
	Items             []json.RawMessage              `json:"items"`
	ColumnDefinitions []metav1.TableColumnDefinition `json:"columnDefinitions"`
	Rows              []metav1.TableRow              `json:"rows"`
}

func (s *session) get(ctx context.Context, words string, o *getOptions) error {
	var (
		mappings   []*meta.RESTMapping
		namespaces []string
	)
	if err := together(
		func() (err error) { mappings, err = s.resolve(words); return err },
		func() (err error) { namespaces, err = s.visibleNamespaces(ctx, &o.tenant); return err },
	); err != nil {
		return err
	}
	var items []*unstructured.Unstructured
	tables := 0
	for _, mapping := range mappings {
		pages, err := s.pages(ctx, mapping.Resource, namespaces, o)
		if err != nil {
			return err
		}
		if o.output.structured() {
			if items, err = appendItems(items, pages, mapping.GroupVersionKind); err != nil {
				return err
			}
			continue
		}
		prefix := ""
		if len(mappings) > 1 {
			prefix = strings.ToLower(mapping.GroupVersionKind.GroupKind().String()) + "/"
		}
		if rows := pageRows(pages, prefix, o.output.value == "wide"); len(rows) > 0 {
			if tables++; tables > 1 {
				s.out.printf("")
			}
			if err := s.out.table(rows); err != nil {
				return err
			}
		}
	}
	if o.output.structured() {
		return encode(s.out, &o.output, listOf(items))
	}
	if tables == 0 {
		s.err.printf("No resources found in %s of tenant %q.", count(len(namespaces), "workspace"), o.tenant)
	}
	return nil
}

func (s *session) visibleNamespaces(ctx context.Context, tenant *string) (_ []string, err error) {
	if *tenant, err = s.chooseTenant(ctx, *tenant); err != nil {
		return nil, err
	}
	workspaces, err := s.workspacesOf(ctx, *tenant)
	// A member of one workspace does not see the tenant, so it is only asked for to tell a typo from an empty tenant.
	if err == nil && len(workspaces) == 0 {
		_, err = s.tenants.Get(ctx, *tenant, metav1.GetOptions{})
	}
	return namespacesOf(workspaces), err
}

func (s *session) pages(ctx context.Context, resource schema.GroupVersionResource, namespaces []string, o *getOptions) ([]page, error) {
	pages, errs := fanOut(namespaces, func(namespace string) (page, error) {
		request := s.at("GET", resource, namespace).Param("labelSelector", o.selector).Param("fieldSelector", o.fieldSelector)
		if !o.output.structured() {
			request.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Param("includeObject", "None")
		}
		found := page{namespace: namespace}
		err := decode(request.Do(ctx), &found)
		return found, err
	})
	var forbidden []string
	for i, err := range errs {
		if apierrors.IsForbidden(err) {
			forbidden = append(forbidden, namespaces[i])
		} else if err != nil {
			return nil, fmt.Errorf("listing %s in %q: %w", resource.Resource, namespaces[i], err)
		}
	}
	switch len(forbidden) {
	case 0:
	case len(namespaces):
		return nil, errs[0]
	default:
		s.err.warn(fmt.Sprintf("you may not list %s in: %s", resource.Resource, status.Names(forbidden)))
	}
	return pages, nil
}

func appendItems(items []*unstructured.Unstructured, pages []page, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	for _, page := range pages {
		for _, raw := range page.Items {
			item := &unstructured.Unstructured{}
			if err := utiljson.Unmarshal(raw, &item.Object); err != nil {
				return nil, err
			}
			item.SetGroupVersionKind(kind)
			item.SetManagedFields(nil)
			items = append(items, item)
		}
	}
	return items, nil
}

func pageRows(pages []page, namePrefix string, wide bool) [][]cell {
	var rows [][]cell
	for _, page := range pages {
		for _, row := range page.Rows {
			header, line := []string{"NAMESPACE"}, []string{page.namespace}
			for i, column := range page.ColumnDefinitions {
				if column.Priority > 0 && !wide || i >= len(row.Cells) {
					continue
				}
				text := ""
				if row.Cells[i] != nil {
					text = fmt.Sprint(row.Cells[i])
				}
				if column.Format == "name" {
					text = namePrefix + text
				}
				line = append(line, text)
				if len(rows) == 0 {
					header = append(header, strings.ToUpper(column.Name))
				}
			}
			if len(rows) == 0 {
				rows = append(rows, cells(header...))
			}
			rows = append(rows, cells(line...))
		}
	}
	return rows
}
