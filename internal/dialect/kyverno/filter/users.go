package filter

import "slices"

// NamesUsers reports whether b asks about the user, by subjects or by roles.
func (b *Block) NamesUsers() bool {
	return b != nil && slices.ContainsFunc(b.filters, func(f filter) bool { return f.namesUsers })
}
