// Command release builds the container image and the release archives. It needs no Docker daemon and no base image.
// It is a module of its own, so that its dependencies stay out of Tenantry's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const usage = "usage: release [flags] image NAME | push NAME | dist [FILE...]"

// release is one version of the checkout, for some platforms.
type release struct {
	root, out, version string
	platforms          []v1.Platform
}

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var r release
	flag.StringVar(&r.root, "root", ".", "the checkout")
	flag.StringVar(&r.out, "out", "dist", "the folder to write to")
	flag.StringVar(&r.version, "version", "", "what --version prints")
	platforms := flag.String("platforms", "", "os/arch pairs, separated by spaces")
	flag.Parse()
	for text := range strings.FieldsSeq(*platforms) {
		platform, err := v1.ParsePlatform(text)
		if err != nil || platform.OS == "" || platform.Architecture == "" {
			return fmt.Errorf("platform %q must look like linux/amd64", text)
		}
		r.platforms = append(r.platforms, *platform)
	}
	if r.version == "" || len(r.platforms) == 0 {
		return errors.New("set -version and -platforms")
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	switch verb := flag.Arg(0); {
	case verb == "image" && flag.NArg() == 2:
		return r.saveImages(ctx, flag.Arg(1))
	case verb == "push" && flag.NArg() == 2:
		return r.pushImages(ctx, flag.Arg(1))
	case verb == "dist":
		return r.dist(ctx, flag.Args()[1:])
	default:
		return errors.New(usage)
	}
}

// build returns the programs that match a pattern such as ./cmd/..., as files of an archive under prefix.
func (r release) build(ctx context.Context, platform v1.Platform, pattern, prefix string) ([]file, error) {
	// The folder lasts, so that an unchanged program is not linked again.
	dir, err := filepath.Abs(filepath.Join(r.root, ".cache", "release", platform.OS+"_"+platform.Architecture))
	if err != nil {
		return nil, err
	}
	flags := "-s -w -X github.com/tenantry/tenantry/pkg/version.release=" + r.version
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", flags, "-o", dir+"/", pattern)
	cmd.Dir, cmd.Stderr = r.root, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", pattern, platform, err)
	}
	sources, err := filepath.Glob(filepath.Join(r.root, strings.Replace(pattern, "...", "*", 1)))
	if err != nil {
		return nil, err
	}
	var programs []file
	for _, source := range sources {
		content, err := os.ReadFile(filepath.Join(dir, filepath.Base(source)))
		if err != nil {
			return nil, err
		}
		programs = append(programs, file{name: prefix + filepath.Base(source), mode: 0o755, content: content})
	}
	return programs, nil
}

func (r release) license(prefix string) (file, error) {
	content, err := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	return file{name: prefix + "LICENSE", mode: 0o644, content: content}, err
}
