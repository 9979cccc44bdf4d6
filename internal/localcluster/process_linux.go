package localcluster

import "syscall"

// childAttributes ties a child's life to its parent's. Its own process group keeps Ctrl-C from it,
// so that the parent can stop its children in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
