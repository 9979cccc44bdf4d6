//go:build !linux

package localcluster

import "syscall"

// childAttributes leaves a child in its parent's process group, since only Linux has a parent-death signal.
func childAttributes() *syscall.SysProcAttr { return nil }
