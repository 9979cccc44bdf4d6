package harness

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// SkipForMissing skips a test that needs a program which is not installed. In CI it fails the test.
// It leaves a line for `make test` to print, since `go test` shows nothing of a package that passes.
func SkipForMissing(t testing.TB, what string) {
	t.Helper()
	require.Empty(t, os.Getenv("CI"), "CI must have %s", what)
	require.NoError(t, os.MkdirAll(Path(".cache"), 0o755))
	notes, err := os.OpenFile(Path(".cache/skipped"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	require.NoError(t, err)
	_, err = fmt.Fprintln(notes, "Skipped the tests that need", what)
	require.NoError(t, errors.Join(err, notes.Close()))
	t.Skip("needs", what)
}
