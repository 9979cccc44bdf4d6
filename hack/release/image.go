package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// nonRoot is also the chart's runAsUser.
const nonRoot = 65532

// baseFiles are all that the server needs of an operating system.
func baseFiles() []file {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is only partly trusted.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	var files []file
	for _, folder := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/local/", "usr/local/bin/", "var/", "var/lib/"} {
		files = append(files, file{name: folder, mode: 0o755})
	}
	return append(files,
		file{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots},
		file{name: "etc/passwd", mode: 0o644, content: fmt.Appendf(nil, "tenantry:x:%[1]d:%[1]d::/tmp:/sbin/nologin\n", nonRoot)},
		file{name: "etc/group", mode: 0o644, content: fmt.Appendf(nil, "tenantry:x:%d:\n", nonRoot)},
		file{name: "tmp/", mode: 0o1777},
		file{name: "var/lib/tenantry/", mode: 0o700, owner: nonRoot},
	)
}

func (r release) image(ctx context.Context, platform v1.Platform) (v1.Image, error) {
	if platform.OS != "linux" {
		return nil, fmt.Errorf("an image can be built only for linux, not for %s", platform)
	}
	programs, err := r.build(ctx, platform, "./cmd/tenantry...", "usr/local/bin/")
	if err != nil {
		return nil, err
	}
	license, err := r.license("")
	if err != nil {
		return nil, err
	}
	packed, err := pack(append(append(baseFiles(), license), programs...))
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil })
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       fmt.Sprintf("%[1]d:%[1]d", nonRoot),
			Entrypoint: []string{"/usr/local/bin/tenantry"},
			Env:        []string{"PATH=/usr/local/bin"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "Tenantry",
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// saveImages writes a file for each platform, in the format of docker save.
func (r release) saveImages(ctx context.Context, imageName string) error {
	tag, err := name.NewTag(imageName)
	if err != nil {
		return err
	}
	for _, platform := range r.platforms {
		image, err := r.image(ctx, platform)
		if err != nil {
			return err
		}
		path := filepath.Join(r.out, "tenantry-image_"+platform.Architecture+".tar")
		if err := tarball.WriteToFile(path, tag, image); err != nil {
			return err
		}
		fmt.Printf("%s holds %s\n", path, imageName)
	}
	return nil
}

// pushImages pushes one index of all platforms, with the credentials of docker login or podman login.
func (r release) pushImages(ctx context.Context, imageName string) error {
	// Strict, so that a name with no registry does not go to Docker Hub.
	tag, err := name.NewTag(imageName, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q must name a registry and a tag, as registry.example.com/tenantry:dev does: %w", imageName, err)
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, platform := range r.platforms {
		image, err := r.image(ctx, platform)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Printf("Pushed %s@%s\n", imageName, digest)
	return nil
}
