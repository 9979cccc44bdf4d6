package plugin

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/test/harness"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	// onlyReads matches the commands that may be repeated until status has caught up.
	onlyReads = regexp.MustCompile(` (get|tree|quota|access)\b`)
)

func TestTheTutorialSaysWhatHappens(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(harness.Path("docs/tutorial.md"))
	require.NoError(t, err)
	blocks := consoleBlock.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)
	require.Len(t, blocks, strings.Count(string(page), "```")/2, "a block that is not marked console would not be run")

	for _, block := range blocks {
		for _, step := range prompt.Split(block[1], -1)[1:] {
			end := "\n"
			if first, _, _ := strings.Cut(step, "\n"); strings.HasSuffix(first, "<<EOF") {
				end = "\nEOF\n"
			}
			script, want, _ := strings.Cut(step, end)
			try := func(c require.TestingT) {
				output, err := harness.Admin().Command(t.Context(), "sh", "-c", script+end).CombinedOutput()
				require.Regexp(c, "^"+pattern(want)+"\n$", string(output), script)
				require.Equal(c, strings.HasPrefix(strings.ToLower(want), "error"), err != nil, "%s: %v", script, err)
			}
			if onlyReads.MatchString(script) {
				harness.Eventually(t, func(c *assert.CollectT) { try(c) })
			} else {
				try(t)
			}
		}
	}
}
