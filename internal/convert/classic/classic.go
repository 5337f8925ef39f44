// Package classic reads the validating rules of Kyverno's ClusterPolicy and Policy, with their exceptions.
package classic

import "sanmon.dev/sanmon/internal/convert/form"

// Read is a [form.FrontEnd]. It passes over mutate and generate rules, which classicchange
// reads, and refuses every other rule that it cannot express.
func Read(in *form.Input) []*form.Policy {
	in.Refuse("validate", in.Main.Location, "classic validation cannot be converted")
	return nil
}
