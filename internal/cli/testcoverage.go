package cli

import (
	"errors"
	"os"
	"path/filepath"

	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/coverage"
)

// writeWithCoverage writes found, and the coverage as a part of text and of JSON or beside any other format.
func (c *testCommand) writeWithCoverage(found *report.Report, paths []string) error {
	var folders []string
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			folders = append(folders, filepath.Clean(path))
		}
	}
	// A file that cannot be read is an error only if a test needs it.
	beside, _ := (&manifest.Reader{Lenient: true}).Read(folders...)
	reached := c.reached.Report(beside.Sources)
	defer c.summarize(reached.String())
	switch c.format {
	case report.JSON:
		found.Records = append([]report.Record{}, found.Records...)
		return report.WriteJSON(c.cmd.OutOrStdout(), struct {
			*report.Report
			Coverage coverage.Report `json:"coverage"`
		}{found, reached})
	case report.Text:
		return errors.Join(c.write(found), reached.WriteText(c.cmd.OutOrStdout(), c.style()))
	default:
		return errors.Join(c.write(found), reached.WriteText(c.cmd.ErrOrStderr(), report.Style{Verbose: c.verbose}))
	}
}
