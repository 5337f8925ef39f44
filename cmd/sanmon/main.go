// Command sanmon runs Kyverno, Gatekeeper and native Kubernetes admission policies.
package main

import (
	"os"

	"sanmon.dev/sanmon/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
