// Command install links a pinned outside program, such as kubectl, to the given path.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenantry/tenantry/internal/localcluster/programs"
)

func main() {
	for _, link := range os.Args[1:] {
		if err := install(context.Background(), link); err != nil {
			fmt.Fprintln(os.Stderr, "Error:", err)
			os.Exit(1)
		}
	}
}

func install(ctx context.Context, link string) error {
	program := filepath.Base(link)
	sets := []programs.Set{programs.Kubernetes, programs.Helm, programs.GolangciLint}
	i := slices.IndexFunc(sets, func(set programs.Set) bool { return slices.Contains(set.Programs, program) })
	if i < 0 {
		return fmt.Errorf("%q is not a pinned program", program)
	}
	target, err := sets[i].Path(ctx, program)
	if err != nil {
		return err
	}
	have, haveErr := os.Stat(link)
	if want, err := os.Stat(target); err == nil && haveErr == nil && os.SameFile(have, want) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink(target, link)
}
