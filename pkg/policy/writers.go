package policy

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

const clusterAdmin = `authorizer.group('*').resource('*').check('*').allowed()`

// adminInPerson leaves out controllers, however mighty: what they write is what a tenant told them to.
const adminInPerson = `!request.userInfo.username.startsWith('system:serviceaccount:') &&
	request.userInfo.username != 'system:kube-controller-manager' && ` + clusterAdmin

// mayEverywhere asks whether the caller has a verb on the request's resource in all namespaces.
func mayEverywhere(verb string) string {
	return `authorizer.group(request.resource.group).resource(request.resource.resource).subresource(request.?subResource.orValue(''))
		.name(request.?name.orValue('')).check(` + verb + `).allowed()`
}

// platformVariable tells the platform from tenants without a list of names: a tenant's rights come from
// RoleBindings, while controllers and admins hold theirs in every namespace. One expression can afford two checks.
var platformVariable = variable("platform",
	mayEverywhere(`{'CREATE': 'create', 'UPDATE': 'update', 'DELETE': 'delete', 'CONNECT': 'create'}[request.operation]`)+
		` || request.operation != 'CREATE' && `+
		mayEverywhere(`{'UPDATE': 'patch', 'DELETE': 'deletecollection', 'CONNECT': 'get'}[request.operation]`))

// byPlatformOnly completes a definition that refuses every tenant's request which it matches, unless admit is true.
func byPlatformOnly(d definition) definition {
	d.variables = append(d.variables, platformVariable)
	if d.admit != "" {
		d.admit = "(" + d.admit + ") || "
	}
	d.admit += "variables.platform"
	return d
}

// seal is what makes the applier take an object for its own, or the empty string.
func seal(object string) string {
	annotation := func(key string) string { return object + `.metadata.?annotations[?'` + key + `'].orValue('')` }
	return object + ` == null || !` + object + `.metadata.?labels[?'` + v1alpha1.WorkspaceLabel + `'].hasValue() ||
		` + annotation(v1alpha1.DigestAnnotation) + ` == '' ||
		` + object + `.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) ? '' :
		` + annotation(v1alpha1.DigestAnnotation) + ` + ' ' + ` + annotation(v1alpha1.GenerationsAnnotation)
}

const (
	marks      = v1alpha1.TenantLabel + " and " + v1alpha1.WorkspaceLabel
	useSources = "is managed by Tenantry; change the Tenant, Workspace or template that it comes from"
)

func writerPolicies(isServer string) []definition {
	// kube-apiserver charges quota as a member of system:masters, and a kubelet's rights are tied to its own pods.
	untrusted := `!(` + isServer + ` || request.userInfo.?groups.orValue([]).exists(g, g == 'system:masters' || g == 'system:nodes'))`
	everything := namespaced(onAny, "*", "*/*")
	// An object selector matches the old object as well as the new one.
	workspaceMark, tenantMark := having(v1alpha1.WorkspaceLabel), having(v1alpha1.TenantLabel, "!"+v1alpha1.WorkspaceLabel)
	return []definition{
		{
			name: "managed", match: everything, when: untrusted,
			bindings:  []binding{{namespaces: workspaces(), objects: workspaceMark}, {suffix: "-tenant-label", namespaces: workspaces(), objects: tenantMark}},
			variables: []registrationv1.Variable{platformVariable, variable("seal", seal("object")), variable("oldSeal", seal("oldObject"))},
			// Controllers copy labels from objects that tenants write, so they too must be kept from forging a seal.
			admit: `variables.seal in ['', variables.oldSeal] ? variables.platform : ` + clusterAdmin,
			message: `oldObject != null && oldObject.metadata.?labels[?'` + v1alpha1.WorkspaceLabel + `'].hasValue() ?
				request.kind.kind + ' ' + strings.quote(oldObject.metadata.name) + ' ` + useSources + `' : ''`,
			summary: "the labels " + marks + " mark what Tenantry manages; leave them out",
		},
		byPlatformOnly(definition{
			name: "managed-workloads", when: untrusted, bindings: []binding{{namespaces: workspaces(managedWorkloadsLabel)}},
			match: slices.Concat(namespaced(onWrite, "*", "*/scale"), namespaced(onCreate, "", "pods/eviction")),
			admit: `![request.resource.resource, ''].exists(resource, request.resource.group + '/' + resource + '/' + request.name in
				namespaceObject.metadata.annotations['` + keyPrefix + managedWorkloads.name + `'].split(' '))`,
			summary: "it " + useSources,
		}),
		byPlatformOnly(definition{
			name: "reserved-names", bindings: []binding{{namespaces: workspaces(), objects: having("!" + v1alpha1.WorkspaceLabel)}},
			match: slices.Concat(
				namespaced(onCreate, "rbac.authorization.k8s.io", "rolebindings"),
				namespaced(onCreate, "networking.k8s.io", "networkpolicies"),
				namespaced(onCreate, "", "resourcequotas")),
			when:    `object.metadata.name.startsWith('` + validation.ReservedNamePrefix + `')`,
			summary: `names that start with "` + validation.ReservedNamePrefix + `" are Tenantry's own; choose another`,
		}),
		// A RoleBinding to a role with wildcards reaches the Namespace object too, and with it every setting.
		{
			name: "namespaces", match: clusterScoped(onAny, "", "namespaces", "namespaces/*"), when: untrusted,
			bindings: []binding{
				{objects: workspaceMark},
				{suffix: "-tenant-label", objects: tenantMark},
			},
			variables: []registrationv1.Variable{platformVariable},
			admit: `request.operation == 'CREATE' ? ` + mayEverywhere("'update'") + ` :
				!oldObject.metadata.?labels[?'` + v1alpha1.WorkspaceLabel + `'].hasValue() && (object == null || ` + sameMarks + `) || variables.platform`,
			summary: "a namespace with the labels " + marks + " is managed by Tenantry; create, change or delete its Workspace",
		},
		byPlatformOnly(definition{
			name: "cordon", match: everything, when: untrusted, bindings: []binding{{namespaces: workspaces(cordonLabel)}},
			// Members can still clear a finalizer that holds up the namespace's deletion.
			admit: `has(namespaceObject.metadata.deletionTimestamp) && request.operation in ['UPDATE', 'DELETE']`,
			message: `'tenant ' + strings.quote(namespaceObject.metadata.labels['` + v1alpha1.TenantLabel + `']) + ' is cordoned, so only reads are allowed' + ` +
				let("reason", `namespaceObject.metadata.?annotations[?'`+cordonReasonAnnotation+`'].orValue('')`, `reason == '' ? '' : ': ' + reason`),
			summary: "the tenant is cordoned, so only reads are allowed",
		}),
	}
}

// sameMarks lets a retained namespace be changed in any way but for whose it is.
const sameMarks = `['` + v1alpha1.TenantLabel + `', '` + v1alpha1.WorkspaceLabel + `'].all(key,
	object.metadata.?labels[?key].orValue('') == oldObject.metadata.?labels[?key].orValue(''))`
