package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/scan"
)

// maxStatusLimit keeps a constraint well within what etcd stores.
const maxStatusLimit = 1000

// scanFlags are those of serve that say how often to scan, and what to write.
type scanFlags struct {
	options scan.Options
	api     *choice
	grades  []string
}

func (f *scanFlags) register(flags *pflag.FlagSet) {
	f.api = oneOf(string(reports.WorkingGroup), string(reports.WorkingGroup), string(reports.OpenReports))
	flags.DurationVar(&f.options.Interval, "scan-interval", time.Hour, "how long to wait between scans when nothing calls for one")
	flags.IntVar(&f.options.StatusLimit, "constraint-violations-limit", 20, "how many violations a constraint's status lists")
	flags.Var(f.api, "report-api", "the API group in which reports are written")
	flags.IntVar(&f.options.Store.Max, "max-reports", 100_000, "how many reports there may be")
	flags.StringSliceVar(&f.grades, "report-result", []string{"pass", "fail", "warn", "error", "skip"}, "a `result` that reports hold (repeats)")
}

func (f *scanFlags) resolve() (scan.Options, error) {
	o := f.options
	switch {
	case o.Interval < time.Second:
		return o, errors.New("--scan-interval must be at least 1s; to switch scans off, leave scan out of --controller")
	case o.StatusLimit < 0 || o.StatusLimit > maxStatusLimit:
		return o, fmt.Errorf("--constraint-violations-limit must be from 0 to %d", maxStatusLimit)
	case o.Store.Max < 0:
		return o, errors.New("--max-reports must not be negative")
	}
	o.Store.API = reports.API(f.api.value)
	for _, word := range f.grades {
		if !slices.Contains(reports.Grades(), reports.Grade(word)) {
			return o, fmt.Errorf("--report-result %q is not one of %v", word, reports.Grades())
		}
		o.Store.Grades = append(o.Store.Grades, reports.Grade(word))
	}
	return o, nil
}
