package attest

import (
	"errors"
	"strings"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// Meet tries the attestors until enough have succeeded. Its error is [image.Unavailable]
// only if those that could not be tried would have been enough.
func (s *Set) Meet(try func(Entry) error) (met int, err error) {
	var faults []string
	var outages []error
	for _, entry := range s.Entries {
		if entry.Nested != nil {
			_, err = entry.Nested.Meet(try)
		} else {
			err = try(entry)
		}
		switch {
		case image.Unavailable(err):
			outages = append(outages, err)
		case err != nil:
			faults = append(faults, err.Error())
		default:
			if met++; met >= s.Required {
				return met, nil
			}
		}
	}
	if len(outages) > 0 && met+len(outages) >= s.Required {
		return met, outages[0]
	}
	return met, errors.New(strings.Join(faults, "; "))
}

// Attestors returns all that sets hold, at any depth.
func Attestors(sets ...Set) (all []*policy.Attestor) {
	for _, set := range sets {
		for _, entry := range set.Entries {
			if entry.Nested != nil {
				all = append(all, Attestors(*entry.Nested)...)
			} else {
				all = append(all, entry.Attestor)
			}
		}
	}
	return all
}
