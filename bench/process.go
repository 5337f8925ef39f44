package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// process is a server that the benchmark started.
type process struct {
	command *exec.Cmd
	log     string
	ended   chan struct{}
}

// start runs a program, with its output in a file, until ctx ends.
func (b *bench) start(ctx context.Context, environment []string, program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(b.scratch, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{command: exec.CommandContext(ctx, program, args...), log: log.Name(), ended: make(chan struct{})}
	p.command.Env, p.command.Stdout, p.command.Stderr = append(os.Environ(), environment...), log, log
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // An early end shows in await, with the log.
		close(p.ended)
	}()
	return p, nil
}

func (p *process) pid() int { return p.command.Process.Pid }

func (p *process) stop() {
	_ = p.command.Process.Kill() // It may have ended already.
	<-p.ended
}

// terminate lets a server give up its Lease.
func (p *process) terminate() {
	_ = p.command.Process.Signal(syscall.SIGTERM) // It may have ended already.
	<-p.ended
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// await repeats ready until it succeeds, for as long as the process lives.
func (p *process) await(ready func() error) error {
	return p.awaitFor(3*time.Minute, 100*time.Millisecond, ready)
}

func (p *process) awaitFor(limit, pause time.Duration, ready func() error) error {
	for end := time.Now().Add(limit); ; {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.ended:
		case <-time.After(pause):
			if time.Now().Before(end) {
				continue
			}
		}
		output := p.output()
		return fmt.Errorf("%s: %w\n%s", p.command.Path, err, output[max(0, len(output)-2000):])
	}
}

// memory returns a line of /proc/PID/status, such as VmRSS, in MiB.
func (p *process) memory(name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid()))
	_, rest, _ := strings.Cut(string(status), name+":")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes) // A process that has ended counts as 0.
	return kibibytes / 1024
}

// cpuTime is the user and system time of processes so far.
func cpuTime(pids ...int) (total time.Duration) {
	const tick, userField = 10 * time.Millisecond, 11
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > userField+1 {
			user, _ := strconv.Atoi(fields[userField])
			system, _ := strconv.Atoi(fields[userField+1])
			total += time.Duration(user+system) * tick
		}
	}
	return total
}
