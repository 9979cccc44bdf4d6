// Package version says which build of Tenantry is running.
package version

import "runtime/debug"

// release is set by release builds: -ldflags "-X github.com/tenantry/tenantry/pkg/version.release=v1.2.3".
var release string

// String returns the release, or else the module version that the Go toolchain recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
