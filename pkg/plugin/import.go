package plugin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantry/tenantry/pkg/capsule"
)

var errLooser = errors.New("nothing was printed, since rules would be lost")

func (s *session) importCapsuleCommand() *cobra.Command {
	var (
		files       []string
		allowLooser bool
		format      output
	)
	cmd := &cobra.Command{
		Use:   "capsule [TENANT...] [-f FILE...]",
		Short: "Translate Capsule's Tenants into Tenantry manifests",
		Long: `Translate Capsule v1beta2 Tenants, from files or from the cluster, and print the manifests. Nothing is applied.
Each namespace of a Tenant becomes a Workspace that adopts it. Every field that is not translated exactly is listed
on the standard error. If a rule would be lost, no manifest is printed and the exit code is 2.`,
		Example: `  kubectl tenantry import capsule > tenants.yaml
  kubectl tenantry import capsule -f capsule/ --allow-looser`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var objects []capsule.Object
			if len(files) > 0 {
				objects, err = s.readFiles(files)
			} else {
				objects, err = s.readCapsule(cmd.Context())
			}
			if err != nil {
				return err
			}
			result, err := capsule.Translate(objects, args...)
			if err != nil {
				return err
			}
			return s.printImport(result, &format, allowLooser)
		},
	}
	format.addFlag(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "read this `file`, the manifests under this folder, or - for the standard input; may be repeated")
	cmd.Flags().BoolVar(&allowLooser, "allow-looser", false, "print the manifests although rules would be lost")
	return cmd
}

func (s *session) readFiles(paths []string) (objects []capsule.Object, err error) {
	for _, path := range paths {
		var found []capsule.Object
		if path == "-" {
			found, err = capsule.Read("standard input", s.in)
		} else {
			found, err = s.readPath(path)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func (s *session) readPath(path string) ([]capsule.Object, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		return capsule.Read(path, file)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var inside []string
	for _, entry := range entries {
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name())))
		if !strings.HasPrefix(entry.Name(), ".") && (isManifest || entry.IsDir()) {
			inside = append(inside, filepath.Join(path, entry.Name()))
		}
	}
	return s.readFiles(inside)
}

// readCapsule reads all of Capsule's objects, with the namespaces and classes that they refer to.
func (s *session) readCapsule(ctx context.Context) ([]capsule.Object, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	version := schema.GroupVersion{Group: capsule.Group, Version: capsule.Version}
	served, err := s.kube.Discovery().ServerResourcesForGroupVersion(version.String())
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the cluster does not serve %s; to read files, give -f", version)
	} else if err != nil {
		return nil, err
	}
	resources := []schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithResource("namespaces"),
		storagev1.SchemeGroupVersion.WithResource("storageclasses"), networkingv1.SchemeGroupVersion.WithResource("ingressclasses"),
		schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), nodev1.SchemeGroupVersion.WithResource("runtimeclasses"),
	}
	for _, resource := range served.APIResources {
		if slices.Contains(resource.Verbs, "list") {
			resources = append(resources, version.WithResource(resource.Name))
		}
	}
	found, errs := fanOut(resources, func(resource schema.GroupVersionResource) ([]capsule.Object, error) {
		result := s.at("GET", resource, "").Do(ctx)
		body, _ := result.Raw()
		if err := result.Error(); err != nil {
			return nil, err
		}
		return capsule.Read("the cluster's "+resource.Resource, bytes.NewReader(body))
	})
	return slices.Concat(found...), errors.Join(errs...)
}

func (s *session) printImport(result *capsule.Result, format *output, allowLooser bool) error {
	var rows [][]cell
	for _, level := range []struct {
		effect capsule.Effect
		colour colour
	}{{capsule.Note, plain}, {capsule.Stricter, yellow}, {capsule.Looser, red}} {
		for _, finding := range result.Findings {
			if finding.Effect == level.effect {
				rows = append(rows, []cell{{string(finding.Effect), level.colour}, {text: finding.Object}, {text: strings.TrimPrefix(finding.Field+": "+finding.Message, ": ")}})
			}
		}
	}
	if err := s.err.table(rows); err != nil {
		return err
	}
	if loosened := result.Loosened(); loosened > 0 && !allowLooser {
		return fmt.Errorf("%w: see the %s marked looser; enforce them in another way or accept the loss, then give --allow-looser", errLooser, count(loosened, "line"))
	}

	var manifests []json.RawMessage
	var errs []error
	add := func(manifest []byte, err error) { manifests, errs = append(manifests, manifest), append(errs, err) }
	for _, tenant := range result.Tenants {
		add(json.Marshal(manifestOf("Tenant", tenant.Name, tenant.Spec)))
	}
	for _, workspace := range result.Workspaces {
		add(json.Marshal(manifestOf("Workspace", workspace.Name, workspace.Spec)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if format.value == "json" {
		return encode(s.out, format, listOf(manifests))
	}
	for i, manifest := range manifests {
		if i > 0 {
			s.out.printf("---")
		}
		if err := encode(s.out, format, manifest); err != nil {
			return err
		}
	}
	return nil
}
