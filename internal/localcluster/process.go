package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second
)

// process is a child that writes to a log file and does not outlive this process.
type process struct {
	cmd *exec.Cmd
	log string
	// exited is closed once the child is gone and err is set.
	exited chan struct{}
	err    error
}

// startProcess keeps <name>.log in dir, and <name>.pid for as long as the child lives.
func startProcess(dir, name, program string, args []string) (*process, error) {
	p := &process{cmd: exec.Command(program, args...), log: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, childAttributes()

	pidFile := filepath.Join(dir, name+".pid")
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		if err := p.cmd.Start(); err != nil {
			started <- err
			return
		}
		err := os.WriteFile(pidFile, fmt.Appendln(nil, p.cmd.Process.Pid), 0o600)
		if err != nil {
			_ = p.cmd.Process.Kill()
		}
		started <- err
		p.err = p.cmd.Wait()
		_ = os.Remove(pidFile)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Kill() // Fails only if the child is already gone.
		<-p.exited
	}
}

// stop ends the child with SIGTERM, and reports an exit that was unclean or had to be forced.
func (p *process) stop() error {
	if !p.running() {
		return nil
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	_ = p.cmd.Process.Signal(syscall.SIGCONT) // A paused child handles no signal.
	select {
	case <-p.exited:
		return p.err
	case <-time.After(stopTimeout):
		p.kill()
		return fmt.Errorf("killed after ignoring SIGTERM for %s", stopTimeout)
	}
}

// await polls until check passes. It gives up at once if the child exits.
func (p *process) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	name := filepath.Base(p.cmd.Path)
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, 10*time.Second)
		err := check(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%s)\n%s", name, p.cmd.ProcessState, LogTail(p.log, 20))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", name, errors.Join(ctx.Err(), err), LogTail(p.log, 20))
		case <-time.After(pollInterval):
		}
	}
}

// LogTail returns the last lines of a log under a heading, for an error report.
func LogTail(path string, count int) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return "The end of " + path + ":\n" + strings.Join(lines[max(0, len(lines)-count):], "\n")
}
