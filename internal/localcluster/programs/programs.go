// Package programs finds the outside programs that development needs, and installs them on first use.
package programs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	kubernetesVersion   = "1.34.3"
	helmVersion         = "4.2.0"
	golangciLintVersion = "2.12.2"
)

// Set is a group of programs that are installed together, at one version.
type Set struct {
	// Name is the set's name in the cache and on the command line.
	Name string
	// Programs are the names of its executables.
	Programs []string

	version       string
	folderEnv     string
	condaPackages []string
	// fetch puts the programs in a folder, on a machine without conda.
	fetch func(ctx context.Context, bin string, programs []string) error
}

// The sets that the project uses.
var (
	Kubernetes = Set{
		Name:          "kubernetes",
		Programs:      []string{"kube-apiserver", "kube-controller-manager", "kubectl"},
		version:       kubernetesVersion,
		folderEnv:     "TENANTRY_KUBE_BIN",
		condaPackages: []string{"kubernetes-server", "kubernetes-client"},
		fetch:         release(kubernetesReleaseURL).download,
	}
	Helm = Set{
		Name:          "helm",
		Programs:      []string{"helm"},
		version:       helmVersion,
		folderEnv:     "TENANTRY_HELM_BIN",
		condaPackages: []string{"kubernetes-helm"},
		fetch:         goPackage("helm.sh/helm/v4/cmd/helm@v" + helmVersion).install,
	}
	GolangciLint = Set{
		Name:          "golangci-lint",
		Programs:      []string{"golangci-lint"},
		version:       golangciLintVersion,
		folderEnv:     "TENANTRY_LINT_BIN",
		condaPackages: []string{"golangci-lint"},
		fetch:         goPackage("github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v" + golangciLintVersion).install,
	}
)

// Path returns the absolute path of one of the set's programs. It comes from the folder that the
// set's environment variable names, else from the user's cache, which is filled on first use.
func (s Set) Path(ctx context.Context, program string) (string, error) {
	folder := os.Getenv(s.folderEnv)
	if folder == "" {
		var err error
		if folder, err = s.cached(ctx); err != nil {
			return "", fmt.Errorf("install %s %s (or set %s to a folder with %v): %w", s.Name, s.version, s.folderEnv, s.Programs, err)
		}
	}
	path, err := filepath.Abs(filepath.Join(folder, program))
	if err != nil {
		return "", err
	}
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("%s must name a folder with %v, or be unset: %w", s.folderEnv, s.Programs, err)
	}
	return path, nil
}

func (s Set) cached(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "tenantry", s.Name+"-"+s.version)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", err
	}
	// Every checkout on the machine shares the cache.
	lock := flock.New(prefix + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()

	bin, marker := filepath.Join(prefix, "bin"), filepath.Join(prefix, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return bin, nil
	}
	// Whatever is there was left by an interrupted install.
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "Installing %s %s in %s\n", s.Name, s.version, prefix)
	if err := s.install(ctx, prefix, bin); err != nil {
		return "", err
	}
	return bin, os.WriteFile(marker, nil, 0o644)
}

func (s Set) install(ctx context.Context, prefix, bin string) error {
	for _, conda := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(conda); err != nil {
			continue
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		for _, name := range s.condaPackages {
			args = append(args, name+"="+s.version)
		}
		return run(exec.CommandContext(ctx, conda, args...))
	}
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	return s.fetch(ctx, bin, s.Programs)
}

// goPackage is a main package with its version, as `go install` takes it.
type goPackage string

func (p goPackage) install(ctx context.Context, bin string, _ []string) error {
	cmd := exec.CommandContext(ctx, "go", "install", string(p))
	cmd.Env = append(os.Environ(), "GOBIN="+bin)
	return run(cmd)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
