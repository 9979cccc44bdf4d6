package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenantry/tenantry/pkg/etcd"
	"github.com/tenantry/tenantry/pkg/snapshot"
)

const standardStream = "-"

func newSnapshotCommand() *cobra.Command {
	options := etcd.NewOptions()
	var force bool
	save := &cobra.Command{
		Use:     "save FILE",
		Short:   "Write all of Tenantry's objects to a file, or with - to standard output",
		Example: "  kubectl -n tenantry-system exec POD -- tenantry snapshot save - > tenantry.snapshot",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return saveSnapshot(command, options, args[0]) },
	}
	restore := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill the store from a file, or with - from standard input",
		Example: "  kubectl -n tenantry-system exec -i POD -- tenantry snapshot restore - < tenantry.snapshot",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return restoreSnapshot(command, options, args[0], force)
		},
	}
	restore.Flags().BoolVar(&force, "force", false, "Replace a store that already has data.")
	command := &cobra.Command{
		Use: "snapshot", Short: "Back up or restore the store, whether or not a server is running on it",
		// Without these two, a mistyped subcommand would print the help and succeed, and pass for a backup.
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("snapshot needs a subcommand: save or restore")
		},
	}
	options.AddFlags(command.PersistentFlags())
	command.AddCommand(save, restore)
	return command
}

func withStore(ctx context.Context, options *etcd.Options, use func(snapshot.Store) error) error {
	if err := errors.Join(options.Validate()...); err != nil {
		return err
	}
	client, closeStore, err := etcd.Attach(ctx, options)
	if err != nil {
		return err
	}
	defer closeStore()
	return use(snapshot.Store{KV: client.KV, Prefix: etcd.KeyPrefix(options.Prefix)})
}

func saveSnapshot(command *cobra.Command, options *etcd.Options, path string) error {
	if err := options.CheckExists(); err != nil {
		return err
	}
	var objects int
	err := withStore(command.Context(), options, func(store snapshot.Store) error {
		save := func(to io.Writer) (err error) {
			objects, err = store.Save(command.Context(), to)
			return err
		}
		if path == standardStream {
			return save(command.OutOrStdout())
		}
		return replaceFile(path, save)
	})
	if err == nil {
		command.PrintErrf("Saved %d objects.\n", objects)
	}
	return err
}

// replaceFile leaves an earlier file of that name alone unless write succeeds.
func replaceFile(path string, write func(io.Writer) error) error {
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%q is not a regular file; use - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func restoreSnapshot(command *cobra.Command, options *etcd.Options, path string, force bool) error {
	from := command.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	read, err := snapshot.Read(from)
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	err = withStore(command.Context(), options, func(store snapshot.Store) error {
		if err := options.CheckDisk(); err != nil {
			return err
		}
		return store.Restore(command.Context(), read, force)
	})
	if errors.Is(err, snapshot.ErrNotEmpty) {
		return fmt.Errorf("nothing was restored: %w; --force replaces it", err)
	} else if err == nil {
		command.PrintErrf("Restored %d objects, saved at %s.\n", read.Objects, read.Saved.Format(time.RFC3339))
	}
	return err
}
