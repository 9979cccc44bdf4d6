package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// subjectFlags name people. They are repeated rather than split at commas, which LDAP names are full of.
type subjectFlags struct {
	users, groups, serviceAccounts []string
}

// addTo hides the kubeconfig's own --user on this command, as kubectl create rolebinding does.
func (f *subjectFlags) addTo(cmd *cobra.Command, prefix, purpose string) {
	userFlag, dashed := "user", ""
	if prefix != "" {
		userFlag, dashed = prefix, prefix+"-"
	}
	cmd.Flags().StringArrayVar(&f.users, userFlag, nil, "a `user` "+purpose+"; may be repeated")
	cmd.Flags().StringArrayVar(&f.groups, dashed+"group", nil, "a `group` "+purpose+"; may be repeated")
	cmd.Flags().StringArrayVar(&f.serviceAccounts, dashed+"serviceaccount", nil, "a ServiceAccount, as `namespace:name`, "+purpose+"; may be repeated")
}

func (f *subjectFlags) parse(moreUsers ...string) ([]v1alpha1.Subject, error) {
	var subjects []v1alpha1.Subject
	add := func(subject v1alpha1.Subject) {
		if subject = access.Canonical(subject); !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	for _, name := range slices.Concat(moreUsers, f.users) {
		add(v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: name})
	}
	for _, name := range f.groups {
		add(v1alpha1.Subject{Kind: v1alpha1.GroupKind, Name: name})
	}
	for _, account := range f.serviceAccounts {
		parts := strings.FieldsFunc(strings.TrimPrefix(account, "system:serviceaccount:"), func(r rune) bool { return r == ':' || r == '/' })
		if len(parts) != 2 {
			return nil, fmt.Errorf("write the ServiceAccount %q as NAMESPACE:NAME", account)
		}
		add(v1alpha1.Subject{Kind: v1alpha1.ServiceAccountKind, Namespace: parts[0], Name: parts[1]})
	}
	return subjects, nil
}

func (f *subjectFlags) parseSome(moreUsers ...string) ([]v1alpha1.Subject, error) {
	subjects, err := f.parse(moreUsers...)
	if err == nil && len(subjects) == 0 {
		err = errors.New("name a user, or give --group or --serviceaccount")
	}
	return subjects, err
}

// parseExpiry reads a time, or a span from now.
func parseExpiry(text string, now time.Time) (*metav1.Time, error) {
	if text == "" {
		return nil, nil
	}
	when, err := time.Parse(time.RFC3339, text)
	if err != nil {
		days, inDays := strings.CutSuffix(text, "d")
		span, err := time.ParseDuration(text)
		if inDays && strings.Trim(days, "0123456789") == "" && len(days) <= 4 {
			span, err = time.ParseDuration(days + "h")
			span *= 24
		}
		if err != nil {
			return nil, fmt.Errorf("--expires %q is neither a span such as 8h or 30d, nor a time such as 2030-01-31T18:00:00Z", text)
		}
		when = now.Add(span)
	}
	if !when.After(now) {
		return nil, fmt.Errorf("--expires %q is in the past", text)
	}
	return &metav1.Time{Time: when.UTC().Truncate(time.Second)}, nil
}

// writtenByTenantry needs more than the digest, since controllers copy annotations to the objects they derive.
func writtenByTenantry(obj metav1.Object) bool {
	return obj.GetAnnotations()[v1alpha1.DigestAnnotation] != "" && metav1.GetControllerOfNoCopy(obj) == nil
}

// managed reports whether Tenantry keeps the object now.
func managed(obj metav1.Object) bool {
	return writtenByTenantry(obj) && obj.GetLabels()[v1alpha1.WorkspaceLabel] == obj.GetNamespace()
}

// boundSubjects returns the subjects of a binding in a namespace, which is empty for a ClusterRoleBinding.
func boundSubjects(subjects []rbacv1.Subject, namespace string) []v1alpha1.Subject {
	bound := make([]v1alpha1.Subject, len(subjects))
	for i, subject := range subjects {
		bound[i] = access.FromRBAC(subject, namespace)
	}
	return bound
}

func names[T fmt.Stringer](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.String()
	}
	return texts
}
