package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// skippedKinds configure kustomize, or describe the server's pods, which a child process stands in for.
var skippedKinds = []string{"Kustomization", "Deployment", "StatefulSet", "Job", "PersistentVolumeClaim", "PodDisruptionBudget"}

// readManifests returns the objects in a folder's *.yaml files that a local cluster needs, Namespaces first.
func readManifests(dir string) ([]*unstructured.Unstructured, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var namespaces, others []*unstructured.Unstructured
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".yaml") {
			continue
		}
		objects, err := readObjects(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if object.GetKind() == "Namespace" {
				namespaces = append(namespaces, object)
			} else if !slices.Contains(skippedKinds, object.GetKind()) {
				others = append(others, object)
			}
		}
	}
	return append(namespaces, others...), nil
}

func readObjects(path string) ([]*unstructured.Unstructured, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		// A document with only comments decodes to nothing.
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// pointAtLoopback makes the Service and the APIService lead to a process on this machine.
func pointAtLoopback(object *unstructured.Unstructured, port int) error {
	switch object.GetKind() {
	case "Service":
		unstructured.RemoveNestedField(object.Object, "spec")
		return unstructured.SetNestedStringMap(object.Object, map[string]string{"type": "ExternalName", "externalName": "localhost"}, "spec")
	case "APIService":
		return unstructured.SetNestedField(object.Object, int64(port), "spec", "service", "port")
	}
	return nil
}

// shippedManifests reads a folder of the checkout's artifacts.
func shippedManifests(folder string) ([]*unstructured.Unstructured, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	return readManifests(filepath.Join(root, "artifacts", folder))
}

// install applies the shipped manifests for a server that listens on a loopback port.
func (c *ControlPlane) install(ctx context.Context, port int) error {
	objects, err := shippedManifests("deploy")
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := pointAtLoopback(object, port); err != nil {
			return err
		}
	}
	return c.apply(ctx, objects...)
}

// redirect makes a Service and the APIService that someone else installed lead to a loopback port.
func (c *ControlPlane) redirect(ctx context.Context, namespace string, port int) error {
	const external = `{"spec":{"type":"ExternalName","externalName":"localhost"}}`
	return errors.Join(
		c.patch(ctx, "/api/v1/namespaces/"+namespace+"/services/"+serverName, external),
		c.patch(ctx, apiServicePath, fmt.Sprintf(`{"spec":{"service":{"port":%d}}}`, port)),
		c.controllerManager.await(ctx, c.controllersHaveRun),
	)
}

func (c *ControlPlane) patch(ctx context.Context, path, mergePatch string) error {
	return c.client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(path).Body([]byte(mergePatch)).Do(ctx).Error()
}

// apply returns once the roles among the objects are in force.
func (c *ControlPlane) apply(ctx context.Context, objects ...*unstructured.Unstructured) error {
	client, err := dynamic.NewForConfig(c.admin)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.client.Discovery()))
	for _, object := range objects {
		kind := object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return err
		}
		resource := client.Resource(mapping.Resource).Namespace(object.GetNamespace())
		if _, err := resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "localcluster", Force: true}); err != nil {
			return fmt.Errorf("apply %s %s: %w", kind.Kind, object.GetName(), err)
		}
	}
	return c.controllerManager.await(ctx, c.controllersHaveRun)
}
