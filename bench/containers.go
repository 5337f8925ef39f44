package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// manyContainers measures how the cost grows with one Pod.
func (b *bench) manyContainers(ctx context.Context) error {
	printHeader("A Pod with many containers, CPU µs", "Set", "2", "200", "819", "819 ÷ 200 (linear is 4.1)")
	for _, set := range b.load.sets {
		ours, err := b.serve(ctx, set.name, set.objects)
		if err != nil {
			return err
		}
		var cpu []float64
		note := ""
		for _, count := range []int{2, 200, 819} {
			large := withContainers(b.load.firstAllowed(), count)
			s, err := ours.measure(ctx, []review{large}, 1, b.duration)
			if errors.Is(err, errWrongVerdict) && strings.Contains(err.Error(), "cost budget") {
				// CEL's limit on cost is part of the language, so this denial is the right verdict.
				large.allowed, note = false, fmt.Sprintf(" (%d exceeds CEL's cost budget)", count)
				s, err = ours.measure(ctx, []review{large}, 1, b.duration)
			}
			if err != nil {
				return fmt.Errorf("%s with %d containers: %w", set.name, count, err)
			}
			cpu = append(cpu, s.cpu)
		}
		ours.server.stop()
		printRow(set.name+note, figure(cpu[0]), figure(cpu[1]), figure(cpu[2]), ratio(cpu[2], cpu[1]))
	}
	return nil
}

func withContainers(r review, count int) review {
	pod, path := r.manifest("large"), doc.Path{"spec", "containers"}
	first := doc.Get[doc.Object](pod, path.Index(0)...)
	containers := make([]any, count)
	for i := range containers {
		containers[i] = doc.Set(first, doc.Path{"name"}, fmt.Sprint("container-", i))
	}
	return reviewOf(doc.Set(pod, path, containers), "pods", r.allowed)
}
