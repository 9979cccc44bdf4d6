// Bench times Tenantry against the floor: an unthrottled admin client that writes the same objects by hand.
// Each side of each row gets a fresh real cluster.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	full bool
}

// row is one scenario. It prints its own results.
type row struct {
	name string
	// fullOnly rows take minutes.
	fullOnly bool
	run      func(ctx context.Context, o options) error
}

var rows = []row{
	{name: "one", run: oneWorkspace},
}

func main() {
	var o options
	flag.BoolVar(&o.full, "full", false, "also run the rows that take minutes")
	only := flag.String("only", "", "run just these rows, separated by commas")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, strings.FieldsFunc(*only, func(r rune) bool { return r == ',' }))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, only []string) error {
	var names []string
	for _, row := range rows {
		names = append(names, row.name)
	}
	for _, name := range only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no row %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	fmt.Printf(lineFormat, "Work", "Floor", "Tenantry", "Ratio", "Target")
	for _, row := range rows {
		if slices.Contains(only, row.name) || len(only) == 0 && (o.full || !row.fullOnly) {
			if err := row.run(ctx, o); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}
