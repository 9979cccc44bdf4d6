package aws

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/identity"
	"github.com/tenantry/tenantry/pkg/identity/aws/iam"
	"github.com/tenantry/tenantry/pkg/store"
)

// maxAccountUIDs bounds what a workspace records of its manager.
const maxAccountUIDs = 10

// Mappings is the table of IdentityMappings, and the ways to look them up.
type Mappings struct {
	Catalog     *catalog.Catalog
	SystemNames SystemNames
	Table       *store.Table[*v1alpha1.IdentityMapping]
	// OfPrincipal is keyed by canonical ARN. It goes by the spec, so that a write to status cannot redirect a sign-in.
	OfPrincipal store.Index[*v1alpha1.IdentityMapping]

	ofUsername store.Index[*v1alpha1.IdentityMapping]
}

// NewMappings adds the table to the catalog's store.
func NewMappings(cat *catalog.Catalog, systemNames SystemNames) (*Mappings, error) {
	table, err := store.NewTable(cat.DB, "identitymappings",
		func() *v1alpha1.IdentityMapping { return &v1alpha1.IdentityMapping{} }, func() runtime.Object { return &v1alpha1.IdentityMappingList{} })
	if err != nil {
		return nil, err
	}
	return &Mappings{
		Catalog: cat, SystemNames: systemNames, Table: table,
		OfPrincipal: table.AddIndex(func(mapping *v1alpha1.IdentityMapping) []string { return []string{CanonicalARN(mapping)} }),
		ofUsername:  table.AddIndex(fixedUsername),
	}, nil
}

// CanonicalARN is empty for a mapping that is not valid.
func CanonicalARN(mapping *v1alpha1.IdentityMapping) string {
	principal, err := iam.Mapped(mapping.Spec.AWS)
	if err != nil {
		return ""
	}
	return principal.String()
}

// fixedUsername returns the one name that a mapping gives everybody, or none. The mapping may be nil.
func fixedUsername(mapping *v1alpha1.IdentityMapping) []string {
	if mapping == nil {
		return nil
	}
	principal, _ := iam.Mapped(mapping.Spec.AWS)
	if name := strings.ReplaceAll(mapping.Spec.Username, "{{AccountID}}", principal.Account); iam.Fixed(name) {
		return []string{name}
	}
	return nil
}

// find returns the mapping of the first principal that has one.
func (m *Mappings) find(ctx context.Context, principals []iam.Principal) (*v1alpha1.IdentityMapping, error) {
	// A mapping that was deleted through another replica must stop here at once.
	if err := m.Table.DB.Sync(ctx); err != nil {
		return nil, err
	}
	if err := m.Catalog.Recovery.Hold(ctx); err != nil {
		return nil, err
	}
	for _, principal := range principals {
		if found := m.OfPrincipal(principal.String()); len(found) > 0 {
			return found[0], nil
		}
	}
	return nil, identity.Refuse("no IdentityMapping names %s", principals[0])
}

// OnAccountChange adds a handler that is told of a user whose fixed-name mapping came, changed or went.
func (m *Mappings) OnAccountChange(changed func(v1alpha1.Subject)) {
	m.Table.OnChange(func(old, current *v1alpha1.IdentityMapping) {
		for _, name := range slices.Concat(fixedUsername(old), fixedUsername(current)) {
			changed(v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: name})
		}
	})
}

// Account is a controller.Accounts. Several mappings may give one name, so the account is the list of their UIDs
// at the time of asking, and it lasts while any of those does.
func (m *Mappings) Account(ctx context.Context, subject v1alpha1.Subject, known types.UID) (types.UID, error) {
	if subject.Kind != v1alpha1.UserKind || strings.HasPrefix(subject.Name, identity.KeystonePrefix) {
		return "", nil
	}
	if account := m.account(subject.Name, known); known == "" || account == known {
		return account, nil
	}
	if err := m.Table.DB.Sync(ctx); err != nil {
		return "", err
	}
	return m.account(subject.Name, known), nil
}

func (m *Mappings) account(username string, known types.UID) types.UID {
	var uids []string
	for _, mapping := range m.ofUsername(username) {
		if strings.Contains(string(known), string(mapping.UID)) {
			return known
		}
		uids = append(uids, string(mapping.UID))
	}
	slices.Sort(uids)
	return types.UID(strings.Join(uids[:min(len(uids), maxAccountUIDs)], ","))
}
