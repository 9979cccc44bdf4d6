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
	"time"

	"github.com/tenantry/tenantry/internal/localcluster"
)

type options struct {
	full bool
	runs int
	// These three size the scale row.
	workspaces  int
	rest, churn time.Duration
}

// row is one scenario. It prints its own results.
type row struct {
	name string
	run  func(ctx context.Context, o options) error
}

var rows = []row{
	{"one", oneWorkspace},
	{"burst100", burst(100)},
	{"burst1000", burst(1000)},
	{"writes", writesPerWorkspace},
	{"rollout", rollout},
	{"pods", guardedPods},
	{"lending", lending},
	{"bystander", bystander},
	{"overshoot", overshoot},
	{"placement", placeOnMember},
	{"aws", awsSignIn},
	{"keystone", keystoneSignIn},
	{"kubectl", withKubectl},
	{"plugin", withPlugin},
	{"shapes", shapes},
	{"scale", scale},
}

var daily = []string{"one", "burst100", "writes", "rollout", "pods"}

func main() {
	localcluster.ServeEtcdIfAsked()
	var o options
	flag.BoolVar(&o.full, "full", false, "run every row; without it, only the daily ones")
	flag.IntVar(&o.runs, "runs", 1, "how many pairs of fresh clusters a comparison with the floor takes the median of")
	flag.IntVar(&o.workspaces, "workspaces", 10000, "how many workspaces the scale row grows to; at least 200")
	flag.DurationVar(&o.rest, "rest", 10*time.Minute, "how long the scale row rests")
	flag.DurationVar(&o.churn, "churn", 30*time.Minute, "how long the scale row churns")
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
		if slices.Contains(only, row.name) || len(only) == 0 && (o.full || slices.Contains(daily, row.name)) {
			if err := row.run(ctx, o); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	return nil
}
