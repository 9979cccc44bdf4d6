package iam

import "strings"

// Session holds the values that a mapping's names may use.
type Session struct {
	AccountID, AccessKeyID string
	// Name is empty for a user or an account's root. Whoever may assume a role often chooses it.
	Name string
}

// Expand replaces the placeholders in a user or group name. Values are not expanded again.
func (s Session) Expand(template string) string {
	if Fixed(template) {
		return template
	}
	return strings.NewReplacer(
		"{{AccountID}}", s.AccountID,
		"{{AccessKeyID}}", s.AccessKeyID,
		"{{SessionName}}", strings.ReplaceAll(s.Name, "@", "-"),
		"{{SessionNameRaw}}", s.Name,
	).Replace(template)
}

// Fixed reports whether a name has no placeholder, known or not.
func Fixed(template string) bool { return !strings.Contains(template, "{{") }
