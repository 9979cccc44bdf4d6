package policy

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// usedByLabel names, on a PersistentVolume, the workspace whose data it holds.
const usedByLabel = v1alpha1.GroupName + "/used-by"

// A policy cannot look the volume up, so it cannot tell whose it was.
const picksVolume = "may not pick a volume by volumeName or selector, since it could hold data of another tenant; " +
	"name a storage class, or ask a cluster admin to reserve the volume with its claimRef"

func storagePolicies(isServer string) []definition {
	claims := namespaced(onWrite, "", "persistentvolumeclaims")
	return []definition{
		content{
			name: "claims", match: claims, namespaces: workspaces(),
			rules: []string{
				`has(spec.volumeName) ? ['the claim names ' + strings.quote(spec.volumeName) + ', but ` + picksVolume + `'] : []`,
				`has(spec.selector) ? ['the claim ` + picksVolume + `'] : []`,
			},
			// The volume controller and backup tools can bind any volume from the other side.
			exempt: isServer + " || authorizer.group('').resource('persistentvolumes').check('update').allowed()",
		}.define(),
		content{
			name: "storage-classes", match: claims, namespaces: workspaces(storageClassesLabel), exempt: isServer + " || " + adminInPerson,
			rules:    []string{classRule("storage class", "spec.storageClassName", corev1.BetaStorageClassAnnotation, storageClasses)},
			settings: []setting{storageClasses},
		}.define(),
		// Once a volume's claimRef is cleared, the volume controller would give it to any claim that it fits.
		{
			name: "volumes", match: clusterScoped(onWrite, "", "persistentvolumes"), bindings: []binding{{objects: having(usedByLabel)}},
			when: `oldObject != null && has(object.spec.claimRef) && object.metadata.?labels[?'` + usedByLabel + `'].hasValue() &&
				!(object.spec.claimRef.?namespace.orValue('') in
					[object.metadata.labels['` + usedByLabel + `'], oldObject.spec.?claimRef.?namespace.orValue('')])`,
			admit: adminInPerson,
			summary: "the volume holds data of another workspace; a cluster admin can set its claimRef, or wipe it and remove the label " +
				usedByLabel,
		},
	}
}
