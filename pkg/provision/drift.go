package provision

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const digestBytes = 12

// settlement records that a live object was right. The cluster fills in defaults and rewrites values such as
// quantities, so a comparison with what it made of the manifest is more exact than one with the manifest.
type settlement struct {
	digest, resourceVersion, body string
}

func digest(content map[string]any) string {
	hash := sha256.New()
	// The content came from JSON, so it has a JSON form.
	_ = json.NewEncoder(hash).Encode(content)
	return hex.EncodeToString(hash.Sum(nil)[:digestBytes])
}

func digestOf(obj metav1.Object) string { return obj.GetAnnotations()[v1alpha1.DigestAnnotation] }

// body returns what an object says beyond its identity, metadata and status.
func body(obj metav1.Object) map[string]any {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	content = maps.Clone(content)
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, name)
	}
	return content
}

// canonicalBody spells the values of a built-in kind as the cluster does, such as "1" for "1000m".
func canonicalBody(wanted *unstructured.Unstructured) map[string]any {
	typed, err := scheme.Scheme.New(wanted.GroupVersionKind())
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(wanted.Object, typed) != nil {
		return body(wanted)
	}
	return body(typed.(metav1.Object))
}

func (k *kind) settle(live metav1.Object, bodyDigest string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.settled[cache.MetaObjectToName(live)] = settlement{digest: digestOf(live), resourceVersion: live.GetResourceVersion(), body: bodyDigest}
}

func (k *kind) settlementOf(live metav1.Object) settlement {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.settled[cache.MetaObjectToName(live)]
}

// inSync reports whether applying the wanted object would change nothing.
func (k *kind) inSync(wanted *unstructured.Unstructured, live metav1.Object) bool {
	if live == nil || digestOf(live) != digestOf(wanted) {
		return false
	}
	settled := k.settlementOf(live)
	if settled.resourceVersion == live.GetResourceVersion() {
		return true
	}
	if !hasAll(live.GetLabels(), wanted.GetLabels()) || !hasAll(live.GetAnnotations(), wanted.GetAnnotations()) ||
		slices.ContainsFunc(wanted.GetFinalizers(), func(f string) bool { return !slices.Contains(live.GetFinalizers(), f) }) {
		return false
	}
	liveBody := body(live)
	bodyDigest := digest(liveBody)
	right := settled.body == bodyDigest
	if settled.digest != digestOf(live) {
		right = containsFields(liveBody, body(wanted)) || containsFields(liveBody, canonicalBody(wanted))
	}
	if right {
		k.settle(live, bodyDigest)
	}
	return right
}

func hasAll(live, wanted map[string]string) bool {
	for key, value := range wanted {
		if found, ok := live[key]; !ok || found != value {
			return false
		}
	}
	return true
}

func containsFields(live, wanted map[string]any) bool {
	for key, value := range wanted {
		if !contains(live[key], value) {
			return false
		}
	}
	return true
}

// contains reports whether live says all that wanted does. Maps may have more keys, but lists no more items,
// and what is wanted empty, such as a selector of all pods, must be empty.
func contains(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		return (len(wanted) > 0 || len(fields) == 0) && containsFields(fields, wanted)
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, contains)
	default:
		return live == wanted || live == nil && reflect.ValueOf(wanted).IsZero()
	}
}
