package controlplane

import "syscall"

// dieWithParent ends a program even if the test that started it panics or is killed.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
