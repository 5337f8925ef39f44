package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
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
		ours, oursErr := b.timeCommand(ctx, b.ourCommand, one, []review{b.load.firstAllowed()}, 3*b.rounds)
		peer, peerErr := b.timeCommand(ctx, b.peerCommand, one, []review{b.load.firstAllowed()}, 3*b.rounds)
		if err := errors.Join(oursErr, peerErr); err != nil {
			return err
		}
		printRow(set.name, figure(ours*1000), figure(peer*1000), ratio(peer, ours))
	}
	return nil
}

// manyObjects times the commands on one large file.
func (b *bench) manyObjects(ctx context.Context) error {
	printHeader(fmt.Sprintf("%d objects in one YAML file", b.objects), "Set", "sanmon check, s", "Objects given to the peer", "Peer, s", "Peer scaled to all, s", "Peer ÷ ours")
	all := slices.Repeat(b.load.reviews, b.objects/len(b.load.reviews)+1)[:b.objects]
	for _, set := range b.load.sets {
		ours, oursErr := b.timeCommand(ctx, b.ourCommand, set, all, b.rounds)
		startup, err := b.timeCommand(ctx, b.peerCommand, set, all[:1], 1)
		// A peer can need hours for all. It gets more and more objects, until that takes long enough to scale from.
		count, took := 1, startup
		for err == nil && took > 0 && took < b.peerTime.Seconds() && count < len(all) {
			count = min(len(all), count*int(max(2, min(20, 1.2*b.peerTime.Seconds()/took))))
			took, err = b.timeCommand(ctx, b.peerCommand, set, all[:count], 1)
		}
		if err := errors.Join(oursErr, err); err != nil {
			return err
		}
		scaled := startup + (took-startup)*float64(len(all)-1)/float64(max(1, count-1))
		printRow(set.name, figure(ours), strconv.Itoa(count), figure(took), figure(scaled), ratio(scaled, ours))
	}
	return nil
}

// commandLine returns a program and its arguments. The program is empty if it was not given.
type commandLine func(set policySet, policies, resources string) []string

func (b *bench) ourCommand(_ policySet, policies, resources string) []string {
	return []string{b.sanmon, "check", "-p", policies, resources}
}

func (b *bench) peerCommand(set policySet, policies, resources string) []string {
	if set.isGatekeeper() {
		return []string{b.peers.gator, "test", "-f", policies, "-f", resources}
	}
	return []string{b.peers.kyvernoCLI, "apply", policies, "-r", resources}
}

// timeCommand returns the median wall time in seconds of deciding the reviews' Pods, or 0 without the program.
func (b *bench) timeCommand(ctx context.Context, line commandLine, set policySet, reviews []review, rounds int) (float64, error) {
	pods, exitCode := make([]doc.Object, len(reviews)), 0
	for i, r := range reviews {
		if pods[i] = r.manifest(fmt.Sprint("pod-", i)); !r.allowed {
			exitCode = 1
		}
	}
	policies, policiesErr := b.writeYAML("policies.yaml", set.objects)
	resources, resourcesErr := b.writeYAML("resources.yaml", pods)
	args := line(set, policies, resources)
	if err := errors.Join(policiesErr, resourcesErr); err != nil || args[0] == "" {
		return 0, err
	}
	var seconds []float64
	for range rounds {
		var problems bytes.Buffer
		command := exec.CommandContext(ctx, args[0], args[1:]...)
		command.Stderr = &problems
		started := time.Now()
		err := command.Run()
		if code := command.ProcessState.ExitCode(); code != exitCode {
			return 0, errors.Join(fmt.Errorf("%s exited with %d, not %d: %.1000s", args[0], code, exitCode, &problems), err)
		}
		seconds = append(seconds, time.Since(started).Seconds())
	}
	return median(seconds), nil
}
