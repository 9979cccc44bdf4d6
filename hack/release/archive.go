package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// file is an entry of an archive. A name that ends in a slash is a folder.
type file struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

// pack returns a .tar.gz. It records no times, so the same files give the same bytes.
func pack(files []file) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Uid: f.owner, Gid: f.owner, Size: int64(len(f.content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

// dist writes an archive for each platform, and the checksums of those and of other files in the output folder.
func (r release) dist(ctx context.Context, others []string) error {
	names := others
	for _, platform := range r.platforms {
		name, err := r.writeArchive(ctx, platform)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	var checksums []byte
	for _, name := range names {
		path := filepath.Join(r.out, name)
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(r.out, "checksums.txt"), checksums, 0o644)
}

func (r release) writeArchive(ctx context.Context, platform v1.Platform) (string, error) {
	programs, err := r.build(ctx, platform, "./cmd/...", "")
	if err != nil {
		return "", err
	}
	license, err := r.license("")
	if err != nil {
		return "", err
	}
	packed, err := pack(append(programs, license))
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("tenantry_%s_%s_%s.tar.gz", r.version, platform.OS, platform.Architecture)
	return name, os.WriteFile(filepath.Join(r.out, name), packed, 0o644)
}
