package keystone

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// FuzzUsername shows that no two users share a name in the cluster: the name gives its parts back.
func FuzzUsername(f *testing.F) {
	for _, seed := range [][2]string{{"Default", "alice"}, {"a:b", "c"}, {"a", "b:c"}, {"a%3Ab", "c"}, {"%25", "%3A"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, domain, name string) {
		gotDomain, gotName, ok := splitUsername(Username(domain, name))
		assert.Equal(t, []string{domain, name}, []string{gotDomain, gotName})
		assert.Equal(t, domain != "" && name != "", ok)
	})
}

func TestOnlyFernetTokensAreRecognized(t *testing.T) {
	fernet := "gAAAAAB" + strings.Repeat("a-_9", 44)
	for token, want := range map[string]bool{
		fernet:                             true,
		fernet + "=":                       true,
		fernet + "\r\nX-Other: 1":          false,
		fernet + strings.Repeat("a", 2000): false,
		"gAAAAAB":                          false,
		"eyJhbGciOiJFUzI1NiJ9.e30.c2ln":    false,
		"abcdef.0123456789abcdef":          false,
	} {
		assert.Equal(t, want, new(Provider).Recognizes(token), "%.40q", token)
	}
}
