package controlplane

import "context"

// Crash kills kube-apiserver. etcd keeps its data.
func (c *ControlPlane) Crash() { c.apiServer().stop() }

// Recover starts kube-apiserver again after [ControlPlane.Crash], on the same port, and waits until it is ready.
func (c *ControlPlane) Recover(ctx context.Context) error {
	command := c.apiServer().command
	started, err := startProcess(c.folder, command.Path, command.Args[1:]...)
	if err != nil {
		return err
	}
	c.processes[len(c.processes)-1] = started
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	return c.waitUntilReady(ctx)
}
