// Package charts holds the Helm chart, which sanmon install renders too.
package charts

import "embed"

// Files has the chart in the folder "sanmon".
//
//go:embed all:sanmon
var Files embed.FS
