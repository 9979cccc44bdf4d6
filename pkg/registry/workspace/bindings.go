package workspace

import (
	"errors"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/access"
)

const trustIndex = "trustedNamespace"

// BindingIndex finds the cluster's bindings by the namespaces whose ServiceAccounts they name.
type BindingIndex struct {
	informers []cache.SharedIndexInformer
}

// NewBindingIndex must be called before the informers start.
func NewBindingIndex(shared informers.SharedInformerFactory) (*BindingIndex, error) {
	index := &BindingIndex{informers: []cache.SharedIndexInformer{
		shared.Rbac().V1().ClusterRoleBindings().Informer(), shared.Rbac().V1().RoleBindings().Informer(),
	}}
	var err error
	for _, informer := range index.informers {
		err = errors.Join(err, informer.AddIndexers(cache.Indexers{trustIndex: trustedNamespaces}))
	}
	return index, err
}

func trustedNamespaces(obj any) ([]string, error) {
	var subjects []rbacv1.Subject
	var own string
	switch binding := obj.(type) {
	case *rbacv1.ClusterRoleBinding:
		subjects = binding.Subjects
	case *rbacv1.RoleBinding:
		subjects, own = binding.Subjects, binding.Namespace
	}
	var namespaces []string
	for _, subject := range subjects {
		if home := access.HomeNamespace(access.FromRBAC(subject, own)); home != "" && home != own {
			namespaces = append(namespaces, home)
		}
	}
	return namespaces, nil
}

// Trusting returns the namespace of each such binding, which is "" for a ClusterRoleBinding.
func (b *BindingIndex) Trusting(namespace string) []string {
	var namespaces []string
	for _, informer := range b.informers {
		found, _ := informer.GetIndexer().ByIndex(trustIndex, namespace)
		for _, binding := range found {
			namespaces = append(namespaces, binding.(metav1.Object).GetNamespace())
		}
	}
	return namespaces
}

// Synced reports whether the bindings have been read.
func (b *BindingIndex) Synced() bool {
	return b.informers[0].HasSynced() && b.informers[1].HasSynced()
}
