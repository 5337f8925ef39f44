// Package classicchange reads Kyverno's classic mutate and generate rules and its cleanup policies.
package classicchange

import "sanmon.dev/sanmon/internal/convert/form"

// Read is a [form.FrontEnd] for a ClusterPolicy or Policy that has a mutate or generate rule,
// and for a cleanup policy. It passes over the other rules, which classic reads.
func Read(in *form.Input) []*form.Policy {
	in.Refuse("mutate", in.Main.Location, "classic mutation, generation and cleanup cannot be converted")
	return nil
}
