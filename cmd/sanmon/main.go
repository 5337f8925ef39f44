// Command sanmon runs Kyverno, Gatekeeper and native Kubernetes admission policies.
package main

import (
	"os"
	// Policies can name time zones, and neither Windows nor the image has files for them.
	_ "time/tzdata"

	"sanmon.dev/sanmon/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
