package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// verdict is the outcome of one of doctor's checks.
type verdict string

const (
	healthy verdict = "ok"
	skipped verdict = "skipped"
	doubted verdict = "warning"
	broken  verdict = "problem"
)

var verdictColours = map[verdict]colour{healthy: green, doubted: yellow, broken: red}

// checkTimeout keeps a server that hangs from hanging its diagnosis.
const checkTimeout = 20 * time.Second

type diagnosis struct {
	Check   string  `json:"check"`
	Verdict verdict `json:"verdict"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
}

// findings are what one check has found.
type findings []diagnosis

func (f *findings) addf(verdict verdict, fix, format string, args ...any) {
	*f = append(*f, diagnosis{Verdict: verdict, Message: fmt.Sprintf(format, args...), Fix: fix})
}

// skip is an error that says why a check cannot be made.
type skip string

func (s skip) Error() string { return string(s) }

type check struct {
	name string
	// passed is said if the check finds nothing.
	passed string
	run    func(context.Context, *findings) error
}

func (s *session) doctorCommand() *cobra.Command {
	var (
		format     output
		stuckAfter time.Duration
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to fix what is wrong",
		Long: `Check the APIService, certificates, webhooks, admission policies and store, and look for orphaned namespaces,
stuck deletions and objects that are not ready. It changes nothing, and works while Tenantry is down.
A check that you lack the rights for is skipped. The exit code is 1 if there is a problem.`,
		Example: "  kubectl tenantry doctor",
		Args:    arguments(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, _ []string) error {
			if _, err := s.caller(ctx); err != nil {
				return err
			}
			return s.printDiagnoses(&format, s.diagnose(ctx, stuckAfter))
		}),
	}
	format.addFlag(cmd)
	cmd.Flags().DurationVar(&stuckAfter, "stuck-after", 5*time.Minute, "how long a deletion may take before it counts as stuck")
	return cmd
}

func (s *session) diagnose(ctx context.Context, stuckAfter time.Duration) []diagnosis {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	d := newDoctor(ctx, s, stuckAfter)
	results, _ := fanOut([]check{
		{"APIService", "Tenantry answers through kube-apiserver", d.checkAPIService},
		{"certificates", "none is near its end", d.checkCertificates},
		{"webhooks", "they are registered, and trust the server's CA", d.checkWebhooks},
		{"policies", "kube-apiserver enforces them", d.checkPolicies},
		{"store", "it is not waiting for a restore to be confirmed", d.checkStore},
		{"namespaces", "none is orphaned, half moved or owned by something else", d.checkNamespaces},
		{"deletions", "none is stuck", d.checkDeletions},
		{"readiness", "all that you can see is ready", d.checkReadiness},
	}, func(c check) (found findings, _ error) {
		var reason skip
		switch err := c.run(ctx, &found); {
		case errors.As(err, &reason):
			found.addf(skipped, "", "%s", reason)
		case apierrors.IsForbidden(err):
			found.addf(skipped, "", "it needs a cluster admin")
		case err != nil:
			found.addf(broken, "run doctor again; if this stays, check kube-apiserver", "the check failed: %v", err)
		case len(found) == 0:
			found.addf(healthy, "", "%s", c.passed)
		}
		for i := range found {
			found[i].Check = c.name
		}
		return found, nil
	})
	return slices.Concat(results...)
}

func (s *session) printDiagnoses(format *output, diagnoses []diagnosis) (err error) {
	problems := 0
	var rows [][]cell
	for _, d := range diagnoses {
		if d.Verdict == broken {
			problems++
		}
		rows = append(rows, []cell{{string(d.Verdict), verdictColours[d.Verdict]}, {d.Check, bold}, {text: d.Message}})
		if d.Fix != "" {
			rows = append(rows, cells("", "", "fix: "+d.Fix))
		}
	}
	if format.structured() {
		err = encode(s.out, format, diagnoses)
	} else {
		err = s.out.table(rows)
	}
	if err == nil && problems > 0 {
		err = fmt.Errorf("found %s", count(problems, "problem"))
	}
	return err
}
