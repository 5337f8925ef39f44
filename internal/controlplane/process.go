package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// process is a running program whose output goes to a file.
type process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

func startProcess(folder, program string, args ...string) (*process, error) {
	p := &process{command: exec.Command(program, args...), log: filepath.Join(folder, filepath.Base(program)+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.command.Stdout, p.command.Stderr, p.command.SysProcAttr = log, log, dieWithParent()
	started := make(chan error)
	go func() {
		// The kernel takes the end of the starting thread for the parent's death.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.command.Start()
		started <- err
		if err == nil {
			_ = p.command.Wait() // The exit status is read from ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// stop kills the process: it has nothing to save, and kube-apiserver would wait for open watches.
func (p *process) stop() {
	_ = p.command.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// failure returns why the process has ended, or nil while it runs.
func (p *process) failure() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s ended with %s:\n%s", p.command.Path, p.command.ProcessState, p.lastOutput())
	default:
		return nil
	}
}

func (p *process) lastOutput() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-4096):])
}
