package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
)

// severity says what an effect means for the command.
type severity string

const (
	informs   severity = "info"
	warns     severity = "warning"
	unchecked severity = "unchecked"
	blocks    severity = "blocker"
)

var severityColours = map[severity]colour{warns: yellow, unchecked: yellow, blocks: red}

// effect is one thing that a command would do, or that stands in its way.
type effect struct {
	Severity severity `json:"severity"`
	Topic    string   `json:"topic"`
	Message  string   `json:"message"`
}

// impact gathers effects from checks that run at the same time.
type impact struct {
	mutex   sync.Mutex
	effects []effect
}

func (i *impact) addf(severity severity, topic, format string, args ...any) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.effects = append(i.effects, effect{Severity: severity, Topic: topic, Message: fmt.Sprintf(format, args...)})
}

// confirmFlags are on the commands that show their impact and then ask.
type confirmFlags struct {
	yes, dryRun bool
	output      output
	timeout     time.Duration
}

func (f *confirmFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "go ahead without asking")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show the impact")
	f.output.addFlag(cmd)
	timeoutFlag(cmd, &f.timeout)
}

// confirm shows the impact, and reports whether to go ahead with an action such as "delete tenant X".
func (s *session) confirm(ctx context.Context, flags *confirmFlags, action string, impact *impact) (bool, error) {
	effects := append([]effect{}, impact.effects...)
	slices.SortStableFunc(effects, func(a, b effect) int { return strings.Compare(a.Topic, b.Topic) })
	if err := s.printEffects(&flags.output, effects); err != nil {
		return false, err
	}
	input, _ := s.in.(*os.File)
	switch i := slices.IndexFunc(effects, func(e effect) bool { return e.Severity == blocks }); {
	case i >= 0:
		return false, fmt.Errorf("cannot %s, and nothing was changed: %s", action, effects[i].Message)
	case flags.dryRun || flags.yes:
		return !flags.dryRun, nil
	case !isTerminal(input):
		return false, fmt.Errorf("nothing was changed, since there is no terminal to ask on; to %s, give --yes", action)
	}
	fmt.Fprint(s.err.writer, clean("Go ahead and "+action+"? [y/N] "))
	// A read cannot be interrupted, so an abandoned one ends with the process.
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(s.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return true, nil
		}
	case <-ctx.Done():
	}
	return false, errors.New("nothing was changed")
}

func (s *session) printEffects(format *output, effects []effect) error {
	if format.structured() {
		err := encode(s.out, format, effects)
		// The standard output must hold this document alone.
		s.out = s.err
		return err
	}
	rows := make([][]cell, len(effects))
	for i, effect := range effects {
		rows[i] = []cell{{effect.Topic, bold}, {string(effect.Severity), severityColours[effect.Severity]}, {text: effect.Message}}
	}
	return s.out.table(rows)
}
