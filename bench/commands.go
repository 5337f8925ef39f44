package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// startup times a whole process that decides one object by one policy.
func (b *bench) startup(ctx context.Context) error {
	printHeader("One policy on one object, whole process", "Set", "sanmon check, ms", "kyverno apply or gator test, ms", "Peer ÷ ours")
	for _, set := range b.load.sets {
		first := slices.IndexFunc(set.objects, func(object doc.Object) bool { return !isTemplate(object) })
		one := policySet{name: set.name, objects: slices.DeleteFunc(slices.Clone(set.objects[:first]), func(template doc.Object) bool {
			return doc.Get[string](template, "spec", "crd", "spec", "names", "kind") != kube.KindOf(set.objects[first]).Kind
		})}
		one.objects = append(one.objects, set.objects[first])
		ours, peer, err := b.timeCommands(ctx, one, []doc.Object{b.load.firstAllowed().manifest("one")}, 0, 3*b.rounds)
		if err != nil {
			return err
		}
		printRow(set.name, figure(ours*1000), figure(peer*1000), ratio(peer, ours))
	}
	return nil
}

// manyObjects times the commands on one large file.
func (b *bench) manyObjects(ctx context.Context) error {
	printHeader(fmt.Sprintf("%d objects in one YAML file", b.objects), "Set", "sanmon check, s", "kyverno apply or gator test, s", "Peer ÷ ours")
	objects, exitCode := make([]doc.Object, b.objects), 0
	for i := range objects {
		r := b.load.reviews[i%len(b.load.reviews)]
		objects[i] = r.manifest(fmt.Sprint("pod-", i))
		if !r.allowed {
			exitCode = 1
		}
	}
	for _, set := range b.load.sets {
		ours, peer, err := b.timeCommands(ctx, set, objects, exitCode, 1)
		if err != nil {
			return err
		}
		printRow(set.name, figure(ours), figure(peer), ratio(peer, ours))
	}
	return nil
}

// timeCommands returns the median wall time in seconds of our command and, if there is one, of the peer's.
func (b *bench) timeCommands(ctx context.Context, set policySet, objects []doc.Object, exitCode, rounds int) (ours, peer float64, err error) {
	policies, policiesErr := b.writeYAML("policies.yaml", set.objects)
	resources, resourcesErr := b.writeYAML("resources.yaml", objects)
	if err := errors.Join(policiesErr, resourcesErr); err != nil {
		return 0, 0, err
	}
	if ours, err = timeCommand(ctx, rounds, exitCode, b.sanmon, "check", "-p", policies, resources); err != nil {
		return 0, 0, err
	}
	switch {
	case set.isGatekeeper() && b.peers.gator != "":
		peer, err = timeCommand(ctx, rounds, exitCode, b.peers.gator, "test", "-f", policies, "-f", resources)
	case !set.isGatekeeper() && b.peers.kyvernoCLI != "":
		peer, err = timeCommand(ctx, rounds, exitCode, b.peers.kyvernoCLI, "apply", policies, "-r", resources)
	}
	return ours, peer, err
}

func timeCommand(ctx context.Context, rounds, exitCode int, program string, args ...string) (float64, error) {
	var seconds []float64
	for range rounds {
		var problems bytes.Buffer
		command := exec.CommandContext(ctx, program, args...)
		command.Stderr = &problems
		started := time.Now()
		err := command.Run()
		if code := command.ProcessState.ExitCode(); code != exitCode {
			return 0, errors.Join(fmt.Errorf("%s exited with %d, not %d: %.1000s", program, code, exitCode, &problems), err)
		}
		seconds = append(seconds, time.Since(started).Seconds())
	}
	return median(seconds), nil
}
