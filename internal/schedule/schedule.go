// Package schedule reads the cron expressions of cleanup and deleting policies.
package schedule

import (
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/cronexpr"
	"github.com/robfig/cron/v3"
)

// Schedule gives the first time after another, or the zero time if there is none.
// It counts in the location of its argument.
type Schedule interface {
	Next(after time.Time) time.Time
}

// Standard reads what a CronJob takes: five fields, or a word such as @daily.
func Standard(text string) (Schedule, error) {
	// The library would panic.
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return nil, errors.New("a time zone is no schedule")
	}
	return cron.ParseStandard(text)
}

// Extended also reads seconds and years, Sunday as 7, and L, W or # in a day.
func Extended(text string) (Schedule, error) {
	standard, err := Standard(text)
	if err == nil {
		return standard, nil
	}
	if len(strings.Fields(text)) <= 7 {
		if extended, extendedErr := cronexpr.Parse(text); extendedErr == nil {
			return extended, nil
		}
	}
	return nil, err
}
